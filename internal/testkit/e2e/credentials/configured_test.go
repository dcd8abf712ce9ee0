package credentials

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

const curl = `curl -sS -H "Authorization: Bearer $API_TOKEN" `

func TestCurl(t *testing.T) {
	each(t, "curl", func(r *rig) {
		r.configure()
		r.mux.HandleFunc("/away", func(w http.ResponseWriter, request *http.Request) {
			http.Redirect(w, request, "https://"+other+"/echo", http.StatusFound)
		})
		got := r.run("api", `echo "$API_TOKEN"; env > environment; cat /proc/self/environ > environ
			`+curl+`https://`+api+`/echo?signature=shh; `+curl+`--http1.1 -u "me:$API_TOKEN" https://`+r.secure+`/echo; `+curl+`http://`+r.plain+`/echo`)
		standIn, _, _ := strings.Cut(got.Stdout, "\n")
		if !regexp.MustCompile(`^ghp_\w{36}$`).MatchString(standIn) || strings.Count(got.Stdout, "admitted Bearer "+standIn) != 3 {
			r.t.Errorf("got %s", got)
		}
		r.wantAdmitted("HTTP/2.0 "+api, "HTTP/2.0 "+r.secure, "HTTP/1.1 "+r.plain)
		r.Run("audit", "--json").Want(0).Out(`{"name":"api","host":"`+api+`:443","method":"GET","path":"/echo","count":1}`, `"purpose":"credentials.api"`)

		for _, elsewhere := range []string{"https://" + other + "/echo", "https://" + api + ":8443/echo", "--location-trusted https://" + api + "/away"} {
			r.Jailed(curl+elsewhere, "--credential", "api", "--allow-host", "*.example.com").Want(0).Out("turned away")
		}
		r.wantAdmitted("HTTP/2.0 " + api)
		r.run("api", curl+"http://"+api+"/echo").Out("never sent in the clear")
		r.Jailed(curl+"https://"+api+"/echo", "--allow-host", api).Want(0).Err("--credential api")
		r.Jailed(curl+"http://"+r.plain+"/echo", "--allow-host", r.plain).Want(0).Err("--credential api")
		r.Jailed(curl + "http://" + r.plain + "/echo").Want(0).Err("--allow-host " + r.plain)
		r.Jailed("true", "--credential", "typo").Want(125).Err("the credentials are api")
		r.wantAdmitted()

		r.Run("permissions", "add", "credentials", "api").Want(0)
		r.Run("permissions").Want(0).Out("Credentials that commands may use", "api")
		r.Jailed(curl+"https://"+api+"/echo", "--allow-host", api).Want(0).Out("admitted")
	})
}

func TestTheAdministratorCanSwitchCredentialsOff(t *testing.T) {
	testhost.Need(t, "curl")
	r := newRig(t, testhost.Here(), "curl")
	r.configure()
	r.Run("permissions", "add", "credentials", "api").Want(0)
	r.Policy(`{"allowedCredentials": ["npm:*"]}`)
	r.Jailed("true", "--credential", "api").Want(125).Err("administrator")
	r.Jailed(curl+"https://"+api+"/echo", "--allow-host", api).Want(0).Err("administrator")
	r.wantAdmitted()
	r.Policy(`{"allowedCredentials": ["a*"]}`)
	r.run("api", curl+"https://"+api+"/echo").Out("admitted")
}

func TestAModelUsesATokenFromTheEnvironment(t *testing.T) {
	each(t, "curl", func(r *rig) {
		r.Config(`{"credentials": {"api": {"hosts": ["` + api + `"], "env": "API_TOKEN"}}, "envAllow": ["API_TOKEN", "COPY"]}`)
		endpoint := scripted.Serve(r.t, scripted.Bash("env"), scripted.Bash(curl+"https://"+api+"/echo | tee answer"), scripted.Say("Done."))
		r.Env = append(r.Env, "API_TOKEN="+canary, "COPY="+canary, "MAREX_BASE_URL="+endpoint.URL, "MAREX_MODEL=scripted")
		r.Run("-p", "call it", "--json", "--credential", "api").Want(0).Never(canary)
		if results := strings.Join(endpoint.Last().Results(), "\n"); !strings.Contains(results, "API_TOKEN=ghp_") ||
			!strings.Contains(results, "admitted Bearer ghp_") || strings.Contains(results, canary) || strings.Contains(results, "COPY=") {
			r.t.Errorf("the model was told:\n%s", results)
		}
	})
}

func TestALargeUploadAndDownload(t *testing.T) {
	const size = 64 << 20
	each(t, "curl", func(r *rig) {
		r.configure()
		r.mux.HandleFunc("/upload", func(w http.ResponseWriter, request *http.Request) {
			sum := sha256.New()
			_, _ = io.Copy(sum, request.Body)
			fmt.Fprintf(w, "%x  -\n", sum.Sum(nil))
		})
		r.mux.HandleFunc("/download", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) })
		got := r.run("api", fmt.Sprintf(`for protocol in --http2 --http1.1; do
			head -c %d /dev/zero | %s $protocol -T - https://%s/upload; %[2]s $protocol https://%[3]s/download | sha256sum; done`, size, curl, api))
		if want := fmt.Sprintf("%x  -\n", sha256.Sum256(make([]byte, size))); got.Stdout != strings.Repeat(want, 4) {
			r.t.Errorf("got %s", got)
		}
	})
}

func TestGitOverHTTPS(t *testing.T) {
	each(t, "git", func(r *rig) {
		r.configure()
		r.Sh("git init -q -b main " + r.Outside + "/private && cd " + r.Outside + "/private && echo content > file && git add file && git commit -qm one")
		r.mux.Handle("/private/", &cgi.Handler{Path: must.Get(exec.LookPath("git")), Args: []string{"http-backend"}, Env: []string{
			"GIT_PROJECT_ROOT=" + r.Outside, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + r.Write(r.Outside+"/gitconfig", "[safe]\ndirectory = *\n"),
		}})
		r.run("api", `git -c credential.helper='!f() { echo username=me; echo password=$API_TOKEN; }; f' clone -q https://`+api+`/private/.git copy
			cat copy/file; git ls-remote "https://me:$API_TOKEN@`+api+`/private/.git"`).Out("content", "refs/heads/main")
	})
}

// Each runtime has its own idea of where the authorities are. They connect to loopback directly, with no proxy setting.
func TestRuntimes(t *testing.T) {
	for program, test := range map[string]struct{ file, source, command string }{
		"python3": {"get.py", `import os, sys, urllib.request as u
print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["API_TOKEN"]})).read().decode())`, "python3 get.py"},
		"node": {"get.mjs", `const headers = {authorization: "Bearer " + process.env.API_TOKEN}
console.log(await (await fetch(process.argv[2], {headers})).text())`, "node get.mjs"},
		"java": {"Get.java", `import java.net.http.*;
class Get { public static void main(String[] args) throws Exception {
	var request = HttpRequest.newBuilder(java.net.URI.create(args[0])).header("Authorization", "Bearer " + System.getenv("API_TOKEN"));
	System.out.println(HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
} }`, "java -XX:TieredStopAtLevel=1 Get.java"},
		"go": {"get.go", `package main
import ("io"; "net/http"; "os")
func main() {
	request, _ := http.NewRequest("GET", os.Args[1], nil)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("API_TOKEN"))
	response, err := http.DefaultClient.Do(request)
	if err != nil { panic(err) }
	io.Copy(os.Stdout, response.Body)
}`, "./get"},
	} {
		t.Run(program, func(t *testing.T) {
			each(t, program, func(r *rig) {
				r.configure()
				r.Write(test.file, test.source)
				if program == "go" { // on the host, which has the standard library compiled
					build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", "get", test.file)
					if build.Dir, build.Env = r.Workspace, append(build.Environ(), "CGO_ENABLED=0"); build.Run() != nil {
						r.t.Fatal("the client does not build")
					}
				}
				r.run("api", test.command+" https://"+r.secure+"/echo").Out("admitted Bearer ghp_")
			})
		})
	}
}

func TestAWebSocketThroughTheUpstreamProxy(t *testing.T) {
	each(t, "java", func(r *rig) {
		r.configure()
		r.mux.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) {
			var greeting string
			if websocket.Message.Receive(conn, &greeting) == nil {
				_ = websocket.Message.Send(conn, greeting+" "+conn.Request().Header.Get("Authorization"))
			}
		}})
		r.Write("Chat.java", `import java.net.*; import java.net.http.*; import java.util.concurrent.*;
class Chat { public static void main(String[] args) throws Exception {
	var proxy = URI.create(System.getenv("HTTPS_PROXY"));
	var reply = new CompletableFuture<String>();
	HttpClient.newBuilder().proxy(ProxySelector.of(new InetSocketAddress(proxy.getHost(), proxy.getPort()))).build().newWebSocketBuilder()
		.header("Authorization", "Bearer " + System.getenv("API_TOKEN")).buildAsync(URI.create(args[0]), new WebSocket.Listener() {
			public CompletionStage<?> onText(WebSocket socket, CharSequence text, boolean last) { reply.complete(text.toString()); return null; }
		}).get().sendText("hello", true);
	System.out.println(reply.get());
} }`)
		r.run("api", "java -XX:TieredStopAtLevel=1 Chat.java wss://"+api+"/socket").Out("hello Bearer ghp_")
	})
}
