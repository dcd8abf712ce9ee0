package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"marex/internal/testkit/e2e"
)

func TestExplainOneCommand(t *testing.T) {
	s := e2e.New(t)
	s.Write("build/keep", "x")
	s.Run("explain", "ls && rm -rf build").Want(0).Out("dangerous", "prompt (permission level ask)", "rm -rf build: deletes", "at stake: build")
	if !s.Exists("build/keep") {
		t.Fatal("the command was run")
	}
	s.Run("explain", "git push --force; npm publish").Want(0).Out("dangerous", "undo cannot", "own terminal")
	s.Run("explain", "touch '\x1b[2J'").Want(0).Out(`\x1b[2J`).Never("\x1b")
	s.Run("explain", "--json", "--level", "auto", "--", "make").Want(0).Out(`{"level":"medium","decision":"allow","reasons":["make: `)
	s.Run("explain", "--level", "review", "make", "--json").Want(0).Out(`"decision":"block"`)
	s.Config(`{"permissionLevel": "auto", "dangerousCommands": "sandbox"}`)
	s.Run("explain", "--json", "rm -rf build").Want(0).Out(`"decision":"allow"`)
}

func TestExplainLines(t *testing.T) {
	s := e2e.New(t)
	verdicts := func(r e2e.Result) string {
		var all []string
		for line := range strings.Lines(r.Stdout) {
			var answer struct{ Level, Decision string }
			if err := json.Unmarshal([]byte(line), &answer); err != nil {
				t.Fatal(err)
			}
			all = append(all, answer.Level+" "+answer.Decision)
		}
		return strings.Join(all, ", ")
	}
	const clean = `{"command": "ls é", "other": 1}` + "\n\n" + `{"command": "sudo ls"}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, input := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), utf16} {
		if got := verdicts(s.Feed(input, "explain").Want(0)); got != "low allow, high prompt" {
			t.Errorf("%q: got %s", input, got)
		}
	}
	const line = `{"command": "ls"}`
	padded := func(size int) string { return line + strings.Repeat(" ", size-len(line)) + "\n" }
	r := s.Feed("ls\n{}\n"+padded(8<<20)+padded(8<<20+1)+line, "explain").Want(1).Err("line 1 is not", "line 2 is not", "line 4 is longer")
	if got := verdicts(r); got != "high block, high block, low allow, high block, low allow" {
		t.Errorf("got %s", got)
	}
}
