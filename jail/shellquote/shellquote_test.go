package shellquote

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAShellReadsBackTheSameWords(t *testing.T) {
	words := []string{"plain/a.txt", "", "two words", "it's", "''", "$HOME", "a\nb", `\`, "*", "~", "a=b", "世界", "\xff"}
	got, err := exec.Command("sh", "-c", `printf '%s\0' `+Join(words...)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if got := Join("ls", "-l", "my notes"); got != "ls -l 'my notes'" {
		t.Errorf("got %s", got)
	}
}
