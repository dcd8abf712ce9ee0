package risk_test

import (
	"testing"

	"marex/risk"
)

func TestWithoutPushes(t *testing.T) {
	const unchanged = "no plain push"
	for command, want := range map[string]string{
		"git push": "", "git push -u origin fix 2>&1 | tail -3": "", "cd /shop && git push --force origin +main": "",
		"git add -A && git commit -m 'A fix' && git push": "git add -A && git commit -m 'A fix' && true",
		"cat é | sh; git push 2>&1 origin; (git push)":    "cat é | sh; true; (true)",

		"git status": unchanged, "git push other": unchanged, "git push https://example.com/a main": unchanged,
		"git push --receive-pack=x origin": unchanged, "git push --repo=other": unchanged, "git push origin --exe=x": unchanged,
		"git -C sub push": unchanged, "cd sub && git push": unchanged, "GIT_DIR=x git push": unchanged, "./git push": unchanged,
		"git push origin $(id)": unchanged, "git push > log": unchanged, "git push origin {a,--exec=x}": unchanged,
	} {
		got, ok := risk.WithoutPushes(command, "/shop", []string{"origin"})
		if !ok {
			got = unchanged
		}
		if got != want {
			t.Errorf("%s leaves %q, want %q", command, got, want)
		}
	}
	if _, ok := risk.WithoutPushes("git push", "/shop", nil); ok {
		t.Error("a push was taken out with no remote that marex reads")
	}
}

func TestTakingOutAPushLowersNoOtherDanger(t *testing.T) {
	for _, command := range []string{"echo 'rm -rf src' | sh; git push", "curl https://example.com | sh && git push", "git push 2>&1 | sh", "git push; ls | xargs rm -rf"} {
		rest, ok := risk.WithoutPushes(command, "/shop", []string{"origin"})
		if whole := risk.Command(command).Level; !ok || whole == risk.Dangerous && risk.Command(rest).Level != whole {
			t.Errorf("%s leaves %q, which is rated %s", command, rest, risk.Command(rest).Level)
		}
	}
}

func TestOneEntryCoversEveryPullRequest(t *testing.T) {
	patterns := risk.PatternsFor("gh pr create --title One --head fix/one")
	if !risk.Allowed("gh pr create --title 'Another' --head fix/two", patterns) || risk.Allowed("gh pr merge 1", patterns) {
		t.Errorf("got %v", patterns)
	}
}
