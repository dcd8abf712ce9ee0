package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"marex/internal/testkit/testhost"
)

func written(t *testing.T) string {
	dir := t.TempDir()
	if err := write(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestManPageHasEveryCommandFlagAndSetting(t *testing.T) {
	testhost.Need(t, "man")
	man := exec.Command("man", "--warnings=w", "--local-file", written(t)+"/man/man1/marex.1.gz")
	var warnings bytes.Buffer
	man.Env, man.Stderr = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C.UTF-8", "MANWIDTH=1000"}, &warnings
	page, err := man.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("%v\n%s", err, &warnings)
	}
	m, err := describe()
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"marex run -- go test ./...", "--allow-host HOST", "permissionLevel"}
	for _, c := range m.Commands {
		want = append(want, c.Synopsis, c.Help)
		for _, o := range c.Flags {
			want = append(want, "--"+o.Long, o.Help)
		}
	}
	for name, setting := range m.Settings {
		want = append(want, name, setting.Description)
	}
	text := strings.Join(strings.Fields(string(page)), " ")
	for _, words := range want {
		if !strings.Contains(text, strings.Join(strings.Fields(words), " ")) {
			t.Errorf("the page lacks %q", words)
		}
	}
}

// TestCompletions types each line at a real shell, presses Tab, and sees what marex is then run with.
func TestCompletions(t *testing.T) {
	lines := [][2]string{
		{"expl", "explain"},
		{"--cont", "--continue"},
		{"--level rev", "--level review"},
		{"--effort hi", "--effort high"},
		{"--level=rev", "--level=review"},
		{"-C a-f", "-C a-folder"},
		{"-C run --level auto conf", "-C run --level auto config"},
		{"config sch", "config schema"},
		{"config set baseU", "config set baseUrl"},
		{"config set model baseU", "config set model baseU"},
		{"config set --keep", "config set --keep-key"},
		{"permissions level au", "permissions level auto"},
		{"audit --sin", "audit --since"},
		{"audit verify --sin", "audit verify --sin"},
		{"run --allow-read some-f", "run --allow-read some-file"},
		{"run --allow-host a:1 --read-o", "run --allow-host a:1 --read-only"},
		{"run -- sha256s", "run -- sha256sum"},
		{"run -- cat some-f", "run -- cat some-file"},
		{"run cat --read-o", "run cat --read-o"},
	}
	share := written(t)
	for shell, argv := range map[string][]string{
		"bash": {"--norc", "source " + share + "/bash-completion/completions/marex"},
		"zsh":  {"--no-rcs", "fpath+=(" + share + "/zsh/site-functions); autoload compinit; compinit -u -D"},
		"fish": {"--private", "set fish_autosuggestion_enabled 0; set -p fish_complete_path " + share + "/fish/vendor_completions.d"},
	} {
		t.Run(shell, func(t *testing.T) {
			testhost.Need(t, shell)
			home := t.TempDir()
			for name, content := range map[string]string{
				"some-file": "", "a-folder/marex": "#!/bin/sh\necho \"$*\" >> ran\n",
				".local/share/fish/generated_completions/none": "", // Without the folder, fish starts to parse every man page.
			} {
				if err := save(filepath.Join(home, name), []byte(content)); err != nil {
					t.Fatal(err)
				}
			}
			keys := "chmod +x a-folder/marex; " + argv[1] + "\n"
			for _, line := range lines {
				keys += "marex " + line[0] + "\t\n"
			}
			screen := typeAt(t, exec.CommandContext(t.Context(), shell, argv[0]), home, keys+"exit\n")
			ran, _ := os.ReadFile(home + "/ran") // If it is missing, the count is wrong.
			got := strings.Split(strings.TrimSpace(string(ran)), "\n")
			if len(got) != len(lines) {
				t.Fatalf("marex ran with %q\n%s", got, screen)
			}
			for i, line := range lines {
				if strings.TrimSuffix(got[i], "/") != line[1] {
					t.Errorf("%q became %q, want %q", line[0], got[i], line[1])
				}
			}
		})
	}
}

func typeAt(t *testing.T, shell *exec.Cmd, home, keys string) (screen []byte) {
	shell.Dir, shell.Env = home, []string{"HOME=" + home, "PATH=" + home + "/a-folder:/usr/bin:/bin", "TERM=vt100", "LANG=C.UTF-8"}
	terminal, err := pty.StartWithSize(shell, &pty.Winsize{Rows: 40, Cols: 200})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	defer time.AfterFunc(time.Minute, func() { _ = shell.Process.Kill() }).Stop()
	if _, err := io.WriteString(terminal, keys); err != nil {
		t.Fatal(err)
	}
	screen, _ = io.ReadAll(terminal) // A terminal ends with an error.
	if err := shell.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, screen)
	}
	return screen
}
