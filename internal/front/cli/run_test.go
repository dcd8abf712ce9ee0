package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func TestRunStatuses(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		if result := s.Run("run", "--", "true").Want(0); result.Stdout+result.Stderr != "" {
			t.Errorf("marex added output: %s", result)
		}
		s.Run("run", "sh", "-c", "exit 42").Want(42)
		s.Run("run", "--", "sh", "-c", "kill -KILL $$").Want(137)
		s.Write("text", "not a program")
		s.Run("run", "--", "./text").Want(126).Err("text")
		s.Run("run", "--", "no-such-program").Want(127).Err("no-such-program")
	})
}

func TestRunsOwnFailures(t *testing.T) {
	s := e2e.New(t)
	for _, args := range [][]string{
		{"run"},
		{"run", "--"},
		{"run", "--no-such-flag", "--", "touch", "ran"},
		{"run", "--publish", "70000", "--", "touch", "ran"},
		{"run", "--allow-host", "not a host", "--", "touch", "ran"},
		{"run", "--allow-env", "A=b", "--", "touch", "ran"},
		{"run", "--allow-read", "", "--", "touch", "ran"},
		{"run", "-C", "missing", "--", "touch", "ran"},
		{"run", "-C", "/", "--", "true"},
		{"run", "-C", s.Home, "--", "true"},
	} {
		s.Run(args...).Want(125).Err("marex: ")
	}
	if s.Exists("ran") || s.Exists(s.Home+"/ran") {
		t.Error("a command ran")
	}
}

func TestNothingRunsWithoutLandlock(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Run("run", "--", "touch", "ran").Want(125).Err("Landlock")
		if s.Exists("ran") {
			t.Error("the command ran")
		}
	}, testhost.Native().WithoutLandlock(), testhost.Container().WithoutLandlock())
}

func TestRunPassesArgumentsAndStdinExactly(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		args := []string{"", "--", "--help", "-C", "a,b c", "$HOME `id` \\,", "\xff\xfe\n", "--read-only"}
		got := s.Run(append([]string{"run", "--", "printf", `%s\0`}, args...)...).Want(0).Stdout
		if want := strings.Join(args, "\x00") + "\x00"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		input := strings.Repeat("\x00\xff\r\n\x04\x1b", 100_000)
		if got := s.Feed(input, "run", "--", "cat").Want(0).Stdout; got != input {
			t.Errorf("cat changed its input, to %d bytes", len(got))
		}
		// What the command does not read is left for the next one.
		if got := s.Sh(`printf 'a\nb\n' | { ` + e2e.Binary(t) + ` run -- sh -c 'read x'; cat; }`); got != "b\n" {
			t.Errorf("left %q", got)
		}
	})
}

func TestRunFlagsOpenWhatTheNotesName(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		file, beside := s.Write(s.Outside+"/a, b", "outside text"), s.Write(s.Outside+"/beside", "other text")
		s.Run("run", "--", "cat", file).Want(1).Err("--allow-read").Never("outside text")
		s.Run("run", "--allow-read", "../outside/a, b", "--", "cat", file, beside).Want(1).Out("outside text").Never("other text")
		s.Run("run", "--allow-read", file, "--", "truncate", "-s0", file).Want(1).Err("--allow-write")
		s.Run("run", "--allow-write", s.Outside, "--", "touch", s.Outside+"/made").Want(0)
		s.Run("run", "--read-only", "--", "touch", "refused").Want(1).Err("--read-only")
		if s.Read(file) != "outside text" || !s.Exists(s.Outside+"/made") || s.Exists("refused") {
			t.Error("the files are not as the flags allow")
		}

		s.Env = append(s.Env, "COLOUR=green", "OPENAI_API_KEY=sk-never-enters")
		s.Run("run", "--", "env").Want(0).Never("COLOUR", "sk-never")
		s.Run("run", "--allow-env", "COLOUR", "--allow-env", "OPENAI_API_KEY", "--", "env").Out("COLOUR=green").Never("sk-never")
	})
}

func TestRunKeepsKeysAndMarexsFoldersShut(t *testing.T) {
	e2e.Each(t, func(_ *testing.T, s *e2e.Scratch) {
		s.Write(".env", "PORT=3000\n")
		s.Sh("git init -q && git add .env")
		s.Run("run", "--", "cat", ".env").Want(0).Out("PORT")
		s.Write(".env", "OPENAI_API_KEY=sk-in-dotenv\n")
		s.Sh("git add .env")
		s.Run("run", "--", "cat", ".env").Want(0).Err(".env read as blank", "--allow-read").Never("sk-in-dotenv")

		s.Config(`{"apiKey": "sk-in-config"}`)
		open := s.Write(s.Home+"/.config/other", "another program's")
		s.Run("run", "--allow-read", s.Home+"/.config", "--", "cat", open, s.ConfigPath()).Want(1).Out("another program's").Never("sk-in-config")
	})
}

func TestRunIsAuditedAndUndoable(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Write("notes", "mine")
		s.Run("-C", s.Workspace, "run", "--", "rm", "notes").Want(0)
		s.Run("audit", "--json").Want(0).Out(`"rm","notes"`)
		s.Run("undo", "--yes").Want(0)
		if got := s.Read("notes"); got != "mine" {
			t.Errorf("got %q", got)
		}
	})
}

// startUntilReady starts marex, and waits for the command's first line.
func startUntilReady(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n')
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
}

func TestRunForwardsSignals(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1} {
			cmd := s.Command("run", "--", "sh", "-c", fmt.Sprintf("trap 'exit 7' %d; echo ready; while :; do sleep 0.1; done", sig))
			startUntilReady(t, cmd)
			if err := cmd.Process.Signal(sig); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
				t.Errorf("%v: %v", sig, err)
			}
		}
	})
}

func TestRunReachesOnlyAllowedHosts(t *testing.T) {
	testhost.Need(t, "curl")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the page") }))
	defer site.Close()
	e2e.Each(t, func(_ *testing.T, s *e2e.Scratch) {
		s.Run("run", "--", "curl", "-fsS", site.URL).Err("--allow-host").Never("the page")
		s.Run("run", "--allow-host", site.Listener.Addr().String(), "--", "curl", "-fsS", site.URL).Want(0).Out("the page")
	})
}

func TestRunPublishesAPort(t *testing.T) {
	testhost.Need(t, "perl")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		free.Close()
		_, port, _ := net.SplitHostPort(free.Addr().String())
		startUntilReady(t, s.Command("run", "--publish", port, "--", "perl", "-MIO::Socket::INET", "-e",
			`$| = 1; $l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:`+port+`", Listen => 1) or die; print "ready\n"; $l->accept->print("from the jail"); sleep 60`))
		conn, err := net.Dial("tcp", free.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if got, err := io.ReadAll(conn); string(got) != "from the jail" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestCaches(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Run("cache").Want(0).Out("no caches")
		kept := s.Write(s.Outside+"/kept", "x")
		s.Run("run", "--", "sh", "-ec", "cd; mkdir locked; head -c 2000000 /dev/zero >locked/f; ln -s "+s.Outside+" link; chmod 500 locked").Want(0)
		s.Run("cache").Want(0).Out("2.0 MB", s.Workspace)

		running := s.Command("run", "--", "sh", "-c", "echo ready; read x")
		stdin, err := running.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		startUntilReady(t, running)
		s.Run("cache", "clear").Want(1).Err("marex is running there")
		stdin.Close()
		_ = running.Wait()

		s.Run("cache", "clear", "-C", s.Outside).Want(0).Out("nothing to clear")
		s.Run("cache", "clear", "-C", s.Outside, "--all").Want(0).Out("2.0 MB")
		s.Run("run", "--", "sh", "-c", "test ! -e ~/locked").Want(0)
		s.Run("audit", "verify").Want(0)
		if !s.Exists(kept) {
			t.Error("clearing followed a link")
		}
	})
}

func BenchmarkColdRun(b *testing.B) {
	s := e2e.New(b)
	marex := e2e.Binary(b)
	for b.Loop() {
		cmd := exec.Command(marex, "run", "--", "/bin/true")
		cmd.Dir, cmd.Env = s.Workspace, s.Env
		if err := cmd.Run(); err != nil {
			b.Fatal(err)
		}
	}
}
