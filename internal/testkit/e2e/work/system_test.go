package work

import (
	"testing"

	"marex/internal/testkit/e2e"
)

// channels is Perl because every user can run the system's, with no set-up.
const channels = `
use IO::Socket::INET; use IO::Socket::UNIX;
sub exchange {
	my ($name, $server, $connect) = @_;
	$server or die "$name: $!";
	if (!fork) { my $client = $connect->() or die "$name: $!"; print $client "$name works\n"; exit }
	alarm 60; my $peer = $server->accept; print scalar <$peer>; wait;
}
$| = 1;
for my $case (["workspace socket", "a.sock"], ["temp socket", "$ENV{TMPDIR}/a.sock"], ["abstract socket", "\0work-$$"]) {
	my ($name, $path) = @$case;
	exchange($name, IO::Socket::UNIX->new(Local => $path, Listen => 1), sub { IO::Socket::UNIX->new(Peer => $path) });
}
my $tcp = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1);
exchange("loopback", $tcp, sub { IO::Socket::INET->new("localhost:" . $tcp->sockport) });
`

func TestSystemFacilities(t *testing.T) {
	each(t, "perl script tar flock", func(t *testing.T, s *e2e.Scratch) {
		s.Write("channels.pl", channels)
		for _, c := range []struct{ name, script, want string }{
			{"sockets", "perl channels.pl", "workspace socket works\ntemp socket works\nabstract socket works\nloopback works\n"},
			{"pty", `script -qec 'test -t 0 && echo pty > /dev/tty' /dev/null`, "pty\r\n"},
			{"shared memory", `f=$(mktemp -p /dev/shm); echo shm > "$f"; cat "$f"; rm "$f"`, "shm\n"},
			{"named pipes", `for p in p "$TMPDIR/p"; do mkfifo "$p"; echo fifo > "$p" & cat "$p"; rm "$p"; done`, "fifo\nfifo\n"},
			{"process substitution", `diff <(echo a) <(echo a); echo b | tee >(cat) > /dev/null | cat; { echo c | cat /dev/stdin > /dev/stderr; } 2>&1 | cat`, "b\nc\n"},
			{"rename and link", `mkdir -p x/y z; echo moved > x/y/f; ln x/y/f z/hard; ln -s ../z/hard x/soft; mv x/y z; cat x/soft z/y/f`, "moved\nmoved\n"},
			{"through the temp folder", `d=$(mktemp -d); echo far > "$d/f"; mv "$d" far; cat far/f; mv far "$d"; rm -r "$d"`, "far\n"},
			{"literal /tmp", `f=/tmp/work-$RANDOM$RANDOM; echo tmp > $f; cat $f; rm $f`, "tmp\n"},
			{"metadata", `mkdir m n; touch -d @86400 m/f; chmod 750 m/f; tar -cf - m | tar -xpf - -C n; cp -a n/m o; stat -c '%a %Y' o/f`, "750 86400\n"},
			{"locks and signals", `flock lock echo locked; sleep 60 & kill $!; wait $! || echo $?`, "locked\n143\n"},
			{"own process", `head -c4 /dev/urandom | wc -c; grep -c ^Name /proc/self/status; test "$(nproc)" -gt 0`, "4\n1\n"},
		} {
			if r := jailed(s, c.script); r.Status != 0 || r.Stdout != c.want {
				t.Errorf("%s: want %q, got %s", c.name, c.want, r)
			}
		}
	})
}

func TestToolchainsUnderHome(t *testing.T) {
	each(t, "bash", func(_ *testing.T, s *e2e.Scratch) {
		const store = "/nix/store/0123456789abcdfghijklmnpqrsvwxyz"
		program := func(name, body string) { s.WriteMode(s.Home+name, "#!/bin/sh\n"+body+"\n", 0o755) }
		program("/.pyenv/shims/snake", `exec "$PYENV_ROOT/versions/$(cat "$PYENV_ROOT/version")/bin/snake"`)
		program("/.pyenv/versions/3/bin/snake", "echo from pyenv")
		s.Write(s.Home+"/.pyenv/version", "3\n")
		program("/go/bin/lint", "echo from GOPATH")
		program("/.local/share/app/1/bin/app", `cat "$(dirname "$(readlink -f "$0")")/../lib/text"`)
		s.Write(s.Home+"/.local/share/app/1/lib/text", "from the data folder\n")
		program(store+"-hello/bin/hello", "cat "+s.Home+store+"-text/text")
		s.Write(s.Home+store+"-text/text", "from the store\n")
		s.Sh(`cd; mkdir .local/bin; ln -s 1 .local/share/app/current; ln -s ../share/app/current/bin/app .local/bin/app; ln -s "$HOME` + store + `-hello" .nix-profile`)
		setPath(s, s.Home+"/.pyenv/shims", s.Home+"/go/bin", s.Home+"/.local/bin", s.Home+"/.nix-profile/bin", ".", "~", "/", s.Home, s.Workspace+"/bin")
		var decoys string
		for _, name := range []string{"/diary", "/.local/share/keyrings/login", "/go/src/other/main.go", "/go/bin/.env", "/other/bin/tool"} {
			decoys += " " + s.WriteMode(s.Home+name, "decoy\n", 0o755)
		}

		jailed(s, "snake; lint; app; hello; ln -s "+s.Home+"/other/bin bin").Want(0).Out("from pyenv", "from GOPATH", "from the data folder", "from the store")
		jailed(s, "for f in"+decoys+`; do cat "$f" || echo shut; done; echo x >> `+s.Home+"/go/bin/lint || echo read-only").
			Want(0).Out("shut\nshut\nshut\nshut\nshut\nread-only\n").Never("decoy")
	})
}
