package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"marex/internal/selfcheck/scripted"
)

func TestGuidanceIsReadHoweverItWasSaved(t *testing.T) {
	const text = "# Règles\n\n1\t使用 tabs.\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, "openai", Options{})
	for _, content := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
		r.write("AGENTS.md", content)
		r.server.Add(scripted.Say("ok"))
		r.ask("go", Done)
		contains(t, r.server.Last().System, "says:\n\n"+strings.TrimSpace(text))
	}
	r.write("AGENTS.md", "Changed.")
	r.server.Add(scripted.Say("ok"))
	r.ask("go", Done)
	contains(t, r.server.Last().System, "Changed.")
}

func TestLongGuidanceIsCutWithANotice(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Say("ok"))
	r.write("AGENTS.md", strings.Repeat("One more rule that must be followed.\n", 5000))
	r.ask("go", Done)
	contains(t, strings.Join(r.texts(Notice), "\n"), "only part of it")
	if size := len(r.server.Last().System); size > 52_000 {
		t.Errorf("the system prompt has %d bytes", size)
	}
}

func TestGuidanceAndMentionsOpenNothingThatReadWouldNot(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(outside, []byte("decoy"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{outside, ".env", "fifo"} {
		r := newRig(t, "openai", Options{}, scripted.Say("ok"))
		r.write(".env", "A=decoy")
		if err := unix.Mkfifo(r.path("fifo"), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := os.Symlink(target, r.path("AGENTS.md")); err != nil {
			t.Fatal(err)
		}
		r.ask("look at @"+target, Done)
		lacks(t, r.server.Last().Body, "decoy")
		contains(t, strings.Join(r.texts(Notice), "\n"), "AGENTS.md was not read")
	}
}

func TestMentionsAreAttached(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Say("ok"), scripted.Say("ok"))
	r.write("a.go", "alpha")
	r.write("my notes/b.txt", "beta")
	r.write("example.com", "mail")
	summary := r.ask(`Compare @a.go, (@"my notes/b.txt") and @a.go for me@example.com. @property @"my notes"`, Done)
	contains(t, r.server.Last().LastText(), "alpha", "beta", `<attached path="my notes">`)
	if summary.Calls != 3 {
		t.Errorf("%d calls for %s", summary.Calls, r.server.Last().LastText())
	}

	var many strings.Builder
	for i := range maxAttachments + 1 {
		r.write(fmt.Sprint(i), "x")
		fmt.Fprint(&many, " @", i)
	}
	if summary := r.ask(many.String(), Done); summary.Calls != maxAttachments || len(r.texts(Notice)) != 1 {
		t.Errorf("%d calls, and notices %q", summary.Calls, r.texts(Notice))
	}
}

func FuzzMentions(f *testing.F) {
	f.Add(`@a b@c (@"d e") @ @@ @"`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, mention := range mentions(text) {
			if !strings.Contains(text, "@"+mention) && !strings.Contains(text, `@"`+mention) {
				t.Errorf("%q is not mentioned in %q", mention, text)
			}
		}
		if text = strings.Join(strings.Fields(strings.ReplaceAll(text, `"`, "")), " "); !slices.Contains(mentions(text+" @end"), "end") {
			t.Errorf("%q hides the mention after it", text)
		}
	})
}

func TestShellCommandsAreShownToTheModel(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Say("ok"))
	if summary := r.Shell(t.Context(), "echo $((6 * 7))", r.collect); summary.Outcome != Done || len(r.server.Requests()) != 0 {
		t.Fatalf("summary: %+v", summary)
	}
	r.write("keep/file", "x")
	if summary := r.Shell(t.Context(), "rm -rf keep", r.collect); summary.Refused != 1 || !r.exists("keep/file") {
		t.Errorf("a dangerous command, with nobody to ask: %+v", summary)
	}
	r.ask("why?", Done)
	contains(t, r.server.Last().LastText(), "echo $((6 * 7))", "42", "why?")
}
