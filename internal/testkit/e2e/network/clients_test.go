package network

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
)

func TestNode(t *testing.T) {
	testhost.Need(t, "node")
	each(t, func(r *rig) {
		r.serveHTTP(site + ":80")
		r.serveHTTP("127.0.0.1:8080")
		fetch := func(host string) string {
			return `node -e 'fetch("http://` + host + `").then(r => r.text()).then(console.log)'`
		}
		r.tries(fetch("db.corp.test"), "db.corp.test", "served db.corp.test")
		r.tries(fetch("db"), "db", "served db") // the host's search domains apply once it is approved
		r.tries(fetch(site), site+":80", "served "+site)
		r.tries(fetch("localhost:8080"), "localhost:8080", "served localhost:8080")
		r.Run("audit").Want(0).Out("db.corp.test:80", "localhost:8080")

		// dns.resolve is c-ares, which checks where an answer came from. The second server is the host's own.
		r.Jailed(`node -e '(async dns => {
			console.log(await dns.resolve4("one.test"), await dns.resolve6("one.test").catch(e => e.code))
			dns.setServers(["127.0.0.53"]); console.log(await dns.resolve4("two.test"))
		})(require("dns").promises)'`).Want(0).Out("[ '198.19.0.1' ] ENODATA\n[ '198.19.0.2' ]")
		if r.wasAsked("one.") || r.wasAsked("two.") {
			r.t.Error("a query left the jail")
		}
	})
}

func TestJava(t *testing.T) {
	testhost.Need(t, "java", "javac")
	classes := testhost.Self().Folder(t)
	compile(t, classes+"/Get.java", `class Get { public static void main(String[] args) throws Exception {
		System.out.write(java.net.URI.create(args[0]).toURL().openStream().readAllBytes());
		System.out.flush();
	} }`, "javac", "Get.java")
	each(t, func(r *rig) {
		r.serveHTTP(site + ":80")
		r.must(exec.Command("cp", classes+"/Get.class", r.Workspace).Run())
		r.tries("java -XX:TieredStopAtLevel=1 Get http://db.corp.test/", "db.corp.test", "served db.corp.test")
	})
}

func compile(t *testing.T, path, source string, command ...string) {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", `cat >"$0"; "$@"`, path}, command...)...)
	cmd.Dir, cmd.Stdin = filepath.Dir(path), strings.NewReader(source)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// musl sends its queries from a socket that is not connected, and drops an answer from another address.
func TestCLibraries(t *testing.T) {
	testhost.Need(t, "gcc", "musl-gcc")
	built := testhost.Self().Folder(t)
	compile(t, built+"/get.c", `
#include <netdb.h>
#include <unistd.h>
int main(int count, char **args) {
	struct addrinfo *to, hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM, .ai_flags = AI_ADDRCONFIG};
	char text[99];
	if (getaddrinfo(args[1], "7", &hints, &to)) return 2;
	int s = socket(to->ai_family, SOCK_STREAM, 0);
	return connect(s, to->ai_addr, to->ai_addrlen) || write(1, text, read(s, text, sizeof text)) < 1;
}`, "sh", "-ec", "musl-gcc -static get.c -o musl; gcc get.c -o glibc")
	each(t, func(r *rig) {
		r.must(exec.Command("ip", "address", "add", "10.9.9.9/32", "dev", "lo").Run()) // for AI_ADDRCONFIG in landlock mode
		r.serve(site+":7", func(conn *net.TCPConn) { fmt.Fprintln(conn, "greetings") })
		r.must(exec.Command("cp", built+"/musl", built+"/glibc", r.Workspace).Run())
		r.tries("./musl db.corp.test", "db.corp.test", "greetings")
		r.tries("./glibc db.corp.test", "db.corp.test", "greetings")
		r.Jailed("./glibc gone.test", "--allow-host", "gone.test").Want(1).Err("could not connect to gone.test:7", "no such host")
	})
}

// daemon starts a server as the scratch's user, and returns once the script has succeeded.
func (r *rig) daemon(ready string, command ...string) {
	r.t.Helper()
	server := r.Program(command[0], command[1:]...)
	r.must(server.Start())
	r.t.Cleanup(func() { _ = server.Wait() }) // the test's end has killed it
	r.Sh("until " + ready + "; do sleep 0.02; done")
}

func TestSSH(t *testing.T) {
	testhost.Need(t, "ssh", "ssh-keygen", "dropbear", "dropbearkey")
	each(t, func(r *rig) {
		// ssh refuses to run for a user id that has no account.
		r.must(os.WriteFile(r.Place.Host.Etc+"/passwd", fmt.Appendf(nil, "me:x:%d:%d::%s:/bin/sh\n", r.Place.User.UID, r.Place.User.GID, r.Home), 0o644))
		r.Sh(`dropbearkey -t ed25519 -f ../outside/key | sed -n 's/^ssh-/[db.corp.test]:2222 ssh-/p' >known_hosts`)
		r.daemon("ssh-keyscan -p 2222 "+site+" | grep -q ed25519", "dropbear", "-F", "-s", "-P", r.Outside+"/pid", "-r", r.Outside+"/key", "-p", site+":2222")
		// The server has no key of ours, so a refusal shows that the whole handshake went through, under the host's name.
		const ssh = "ssh -F none -o BatchMode=yes -o UserKnownHostsFile=known_hosts -p 2222 nobody@db.corp.test true 2>&1 | grep publickey || [ ${PIPESTATUS[1]} = 0 ]"
		r.tries(ssh, "db.corp.test", "Permission denied (publickey)")
	})
}

func TestADatabaseClient(t *testing.T) {
	testhost.Need(t, "redis-server", "redis-cli")
	each(t, func(r *rig) {
		r.daemon("redis-cli set key value", "redis-server", "--bind", site, "127.0.0.1", "--protected-mode", "no", "--save", "", "--dir", r.Outside)
		r.tries("redis-cli -h db.corp.test get key", "db.corp.test", "value")
		r.tries("redis-cli get key", "localhost:6379", "value")
	})
}

func TestBehindAnotherProxy(t *testing.T) {
	each(t, func(r *rig) {
		r.serve("127.0.0.1:3128", func(conn *net.TCPConn) {
			request, _ := bufio.NewReader(conn).ReadString('\n')
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nthe proxy got ", request)
		})
		r.Env = append(r.Env, "HTTPS_PROXY=http://127.0.0.1:3128")
		r.tries("cat </dev/tcp/far.test/5432", "far.test", "the proxy got CONNECT far.test:5432")
		if r.wasAsked("") {
			r.t.Error("the name was not left to the upstream proxy")
		}
	})
}

func TestAResetStaysAReset(t *testing.T) {
	each(t, func(r *rig) {
		r.serve(site+":9", func(conn *net.TCPConn) {
			how, _ := bufio.NewReader(conn).ReadString('\n')
			_, _ = io.WriteString(conn, "partial\n")
			if how == "reset\n" {
				_ = conn.SetLinger(0)
			}
		})
		for _, open := range []string{
			"exec 3<>/dev/tcp/db.corp.test/9",
			`proxy=${HTTP_PROXY#*//}; exec 3<>/dev/tcp/${proxy/://}; printf 'CONNECT db.corp.test:9 HTTP/1.1\r\n\r\n' >&3; read <&3; read <&3`,
		} {
			r.Jailed(open+"; echo close >&3; cat <&3", "--allow-host", "db.corp.test").Want(0).Out("partial")
			r.Jailed(open+"; echo reset >&3; cat <&3", "--allow-host", "db.corp.test").Want(1).Out("partial").Err("reset by peer")
		}
	})
}

func TestPollingForTheJailsOwnServerRaisesNothing(t *testing.T) {
	testhost.Need(t, "node")
	each(t, func(r *rig) {
		r.Jailed(`! cat </dev/tcp/localhost/3000
			node -e 'require("net").createServer(c => c.end("up")).listen(3000)' &
			until cat </dev/tcp/localhost/3000; do :; done 2>/dev/null`).Want(0).Out("up").Never("allow-host")
	})
}
