package work

import (
	"fmt"
	"os"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func TestGoAsksTheProxyForTheLatestVersion(t *testing.T) {
	each(t, "go", func(t *testing.T, s *e2e.Scratch) {
		adopt(t, s, ask(t, "go", "env", "GOROOT"), s.Home+"/sdk/go", "VERSION", "go.env", "bin", "lib", "pkg", "src")
		setPath(s, s.Home+"/sdk/go/bin")
		proxy := s.Outside + "/example.com/lib/@v/"
		publishModule(t, s, "example.com/lib", "v1.0.0", "package lib\n")
		s.Write(proxy+"list", "v1.0.0\n")
		s.Write("main.go", "package main\n\nimport _ \"example.com/lib\"\n\nfunc main() {}\n")
		s.Sh("go env -w GOFLAGS=-modcacherw GOSUMDB=off GOPROXY=file://" + s.Outside + "; go mod init app; go mod tidy")
		publishModule(t, s, "example.com/lib", "v1.1.0", "package lib\n")
		s.Write(proxy+"list", "v1.0.0\nv1.1.0\n")
		s.Untouched(s.Home + "/go")

		// The proxy is out of reach: what is pinned works, and nothing passes for the latest.
		s.Jailed("go mod tidy; go get example.com/lib@v1.0.0; cat go.mod; ! go list -m example.com/lib@latest").Want(0).Out("lib v1.0.0").Err("@v/list")
		for _, command := range []string{"go get example.com/lib@latest", "go get -u", "go mod tidy"} {
			s.Jailed("rm go.mod; go mod init app; "+command+"; cat go.mod", "--allow-read", s.Outside).Want(0).Out("example.com/lib v1.1.0")
		}
	})
}

func TestGlobalHooksRun(t *testing.T) {
	each(t, "git", func(_ *testing.T, s *e2e.Scratch) {
		origin(s)
		s.WriteMode(s.Home+"/tools/scanner/bin/scan", "#!/bin/sh\n! git diff --cached | grep FORBIDDEN\n", 0o755)
		token := s.Write(s.Home+"/.githooks/.env", "TOKEN=decoy\n") + " " + s.Write(s.Home+"/.githooks/.git/config", "# decoy\n")
		s.Sh("ln -s ~/tools/scanner/bin/scan ~/.githooks/pre-commit; git config --global core.hooksPath '~/.githooks'; git init -q")

		s.Jailed("echo fine > a; git add a; git commit -qm fine; ! grep decoy " + token + " && ! touch " + s.Home + "/.githooks/post-commit").Want(0).Never("decoy")
		s.Jailed("echo FORBIDDEN > a; git commit -qam bad").Want(1).Err("+FORBIDDEN")
	})
}

func TestNoEditorWaitsWithoutATerminal(t *testing.T) {
	each(t, "git script", func(_ *testing.T, s *e2e.Scratch) {
		s.Sh("git clone -q " + origin(s) + " .; echo main > a; git commit -qam main; git switch -q feature; echo topic > a; git commit -qam topic")
		s.WriteMode("editor", "#!/bin/sh\necho \"typed with $1\" > \"$2\"\n", 0o755)
		s.Env = append(s.Env, "VISUAL=./editor visual")

		s.Jailed("! git rebase main; echo both > a; git add a; git rebase --continue; git log -2 --format=%s").Want(0).Out("topic\nmain\n")
		s.Jailed("git commit --allow-empty").Want(1).Err("no terminal for an editor", "empty commit message")
		s.Jailed(`script -qec 'git commit -q --allow-empty' /dev/null; EDITOR='./editor mine' git commit -q --allow-empty; git log -2 --format=%s`).
			Want(0).Out("typed with mine\ntyped with visual\n")
		s.Sh("git config core.editor './editor local'")
		s.Jailed("git commit --allow-empty").Want(1).Err("no terminal for an editor")
	})
}

func TestSSHReadsTheSystemConfig(t *testing.T) {
	each(t, "ssh", func(t *testing.T, s *e2e.Scratch) {
		if os.Getuid() != 0 {
			testhost.Lacks(t, "root, to own a config file")
		}
		etc := testhost.Self().Folder(t)
		for _, err := range []error{
			os.Chmod(etc, 0o755), os.MkdirAll(etc+"/ssh/more", 0o755),
			os.WriteFile(etc+"/passwd", fmt.Appendf(nil, "ada:x:%d:%d::%s:/bin/sh\n", s.Place.User.UID, s.Place.User.GID, s.Home), 0o644),
			os.WriteFile(etc+"/ssh/ssh_config", []byte("Include /etc/ssh/more/*.conf\n"), 0o644),
			os.WriteFile(etc+"/ssh/more/a.conf", []byte("Host box\n  include more/port\n"), 0o644),
			os.WriteFile(etc+"/ssh/more/port", []byte("Port 2222\n"), 0o644),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		s.Place.Host.Etc = etc

		s.Jailed("ssh -G box").Want(0).Out("\nport 2222\n")
		s.Jailed("ssh -G other; echo 'Port 3333' > own; ssh -F own -G box").Want(0).Out("\nport 22\n", "\nport 3333\n").Never("2222")
	})
}
