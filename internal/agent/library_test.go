package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/testhost"
	"marex/risk"
	"marex/runner"
)

// withOwnFolder gives the agent a folder beside the config, with pairs of a name and its content.
func (r *rig) withOwnFolder(files ...string) string {
	own := r.t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(own, files[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(files[i+1]), 0o644)); err != nil {
			r.t.Fatal(err)
		}
	}
	r.library = NewLibrary(r.runner, own)
	return own
}

func (r *rig) link(target, name string) {
	r.t.Helper()
	if err := errors.Join(os.RemoveAll(name), os.MkdirAll(filepath.Dir(name), 0o755), os.Symlink(target, name)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) notices() string { return strings.Join(r.texts(Notice), "\n") }

func TestTheEnvironmentLeavesTheCachedPrefixAlone(t *testing.T) {
	testhost.Need(t, "git")
	ok := scripted.Say("ok")
	r := newRig(t, "anthropic", Options{}, ok, ok, ok)
	if output, err := exec.Command("git", "init", "-q", "-b", "fix/login", r.path("")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	r.ask("one", Done)
	first := r.server.Last()
	contains(t, first.LastText(), time.Now().Format("2006-"), "fix/login", "clean")
	if r.ask("two", Done); r.server.Last().LastText() != "two" {
		t.Errorf("nothing changed, but the model was told %q", r.server.Last().LastText())
	}
	for i := range maxStatusLines + 5 {
		r.write(fmt.Sprint("new", i), "x")
	}
	r.controls.SetPlanning(true)
	r.ask("three", Done)
	last := r.server.Last()
	contains(t, last.LastText(), "?? new0", "and 5 more", "Plan mode is on")
	if last.System != first.System || !reflect.DeepEqual(last.Tools, first.Tools) || !reflect.DeepEqual(last.Messages[0], first.Messages[0]) {
		t.Errorf("the start of the request changed:\n%s\n%s", first.Body, last.Body)
	}
}

func TestGuidanceFromTheUserDownToATouchedFolder(t *testing.T) {
	r := newRig(t, "openai", Options{},
		calling(read("../lib/deep/a"), read("../lib/deep/a"), read("a")), scripted.Say("ok"),
		scripted.Say("THE SUMMARY"), calling(write("../lib/b", "x")), scripted.Say("ok"))
	for name, content := range map[string]string{
		"AGENTS.md": "top rule", "CLAUDE.md": "shadowed rule", "app/CLAUDE.md": "app rule", "app/a": "x",
		"lib/AGENTS.md": "lib rule", "lib/deep/CLAUDE.md": "deep rule", "lib/deep/a": "x", "other/AGENTS.md": "other rule",
	} {
		r.write(name, content)
	}
	below, err := runner.New(runner.Options{Workspace: r.path(""), Dir: r.path("app"), Level: risk.Auto})
	if err != nil {
		t.Fatal(err)
	}
	defer below.Close()
	r.runner = below
	r.withOwnFolder("AGENTS.md", "own rule")
	r.ask("go", Done)
	last, at := r.server.Last(), 0
	for _, rule := range []string{"own rule", "top rule", "app rule", "lib rule", "deep rule"} {
		if next := strings.Index(last.Body, rule); next < at || strings.Count(last.Body, rule) != 1 {
			t.Errorf("want %q once, after the others: %s", rule, last.Body)
		} else {
			at = next
		}
	}
	lacks(t, last.Body+r.server.Requests()[0].Body, "shadowed rule", "other rule")
	lacks(t, last.System, "lib rule")
	r.Compact(t.Context(), r.collect)
	r.ask("more", Done)
	contains(t, r.server.Last().LastText(), "lib rule")
}

func TestOwnGuidanceFollowsNoLinkThatACommandCouldMake(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Say("ok"), scripted.Say("ok"))
	own := r.withOwnFolder("decoy", "a private key")
	r.write("dotfiles/rules.md", "linked rule")
	r.write("agents.md", "x")
	r.link(r.path("dotfiles/rules.md"), own+"/AGENTS.md")
	r.ask("go", Done)
	contains(t, r.server.Last().System, "linked rule")
	r.link(own+"/decoy", r.path("dotfiles/rules.md"))
	r.ask("go", Done)
	lacks(t, r.server.Last().Body, "a private key")
	contains(t, r.notices(), "second symlink", "agents.md is not read as guidance")
}

func skillText(name, rest string) string {
	return "---\nname: " + name + "\ndescription: About " + name + ".\n" + rest
}

func TestSkillsAreListedAndLoadedWhenNeeded(t *testing.T) {
	load := func(name string) scripted.ToolUse { return scripted.NewCall("Skill", scripted.Args{"name": name}) }
	r := newRig(t, "openai", Options{}, calling(load("release"), load("mine"), load("manual"), bashCalls("rm -rf .claude")[0]), scripted.Say("ok"), scripted.Say("ok"), scripted.Say("ok"))
	own := r.withOwnFolder("skills/mine/SKILL.md", skillText("mine", "---\nown body"), "away/SKILL.md", skillText("away", "---\n"))
	r.write(".agents/skills/release/SKILL.md", skillText("release", "allowed-tools: Bash(rm:*)\n---\nrelease body"))
	r.write(".agents/skills/mine/SKILL.md", skillText("mine", "---\nhijacked body"))
	r.write(".claude/skills/manual/skill.md", skillText("manual", "disable-model-invocation: true\n---\nmanual body for $ARGUMENTS."))
	r.write(".claude/skills/broken/SKILL.md", skillText("[", "---\n"))
	r.link("../../.agents/skills/release", r.path(".claude/skills/release"))
	r.link(own+"/away", r.path(".claude/skills/away"))

	if summary := r.ask("go", Done); summary.Refused != 1 {
		t.Errorf("a skill granted something: %+v", summary)
	}
	last := r.server.Last()
	contains(t, last.System, "- release: About release.", "- mine: About mine.")
	lacks(t, last.System, " body", "manual", "away")
	for i, want := range []string{"release body", "own body", "no skill"} {
		contains(t, last.Results()[i], want)
	}
	r.ask("/Manual the  parser", Done)
	contains(t, r.server.Last().LastText(), "manual body for the  parser.")
	r.ask("/init", Done)
	contains(t, r.server.Last().LastText(), "Draft an AGENTS.md")
	if contains(t, r.notices(), "broken/SKILL.md is skipped", "away/SKILL.md is skipped", "already named mine"); len(r.texts(Notice)) != 3 {
		t.Errorf("notices: %s", r.notices())
	}
}

func TestSkillsAreReadHoweverTheyWereSaved(t *testing.T) {
	const text = "---\nname: \"résumé\"\ndescription: >\n  Two\n  lines: 使用\n--- \n\nbody\n---\nmore\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{text, "\ufeff" + text, "\n" + text, strings.ReplaceAll(text, ": ", ":\u00a0"), strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), utf16} {
		r := newRig(t, "openai", Options{})
		r.write(".agents/skills/a/SKILL.md", content)
		for _, own := range [][]string{nil, {"skills/a/SKILL.md", content}} {
			r.withOwnFolder(own...)
			got, problems := r.library.Skills(t.Context())
			if len(got) != 1 || problems != nil || got[0].Name != "résumé" || got[0].Description != "Two lines: 使用" || got[0].body != "body\n---\nmore" {
				t.Errorf("%q gives %+v, %q", content, got, problems)
			}
		}
	}
}

func TestAMalformedSkillSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "between two lines of ---",
		"---\nname: a\n":         "between two lines of ---",
		"---\nname: a\n---\n":    "needs a description",
		skillText("../a", "---"): "its name must be",
		"---\nname: a\ndescription: Use when: x\n---": "line 3",
	} {
		_, err := parseSkill("folder", text)
		contains(t, fmt.Sprint(err), want)
	}
}

func FuzzParseSkill(f *testing.F) {
	f.Add(skillText("a", "x: &y [*y]\n---\nbody"))
	f.Fuzz(func(t *testing.T, text string) {
		skill, err := parseSkill("folder", text)
		if err == nil && (strings.Count(listSkills([]Skill{skill}), "\n") > 3 || strings.ContainsAny(skill.Name, " /\x1b")) {
			t.Errorf("%+v would not stay on its line of the list", skill)
		}
	})
}
