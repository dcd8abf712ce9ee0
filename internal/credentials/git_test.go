package credentials

import (
	"strings"
	"testing"

	"marex/approvals"
	"marex/internal/testkit/testhost"
	"marex/runner"
)

func TestNoSpellingOfASettingRunsAFileOfTheWorkspace(t *testing.T) {
	testhost.Need(t, "git")
	r := newRig(t)
	r.Workspace = r.Home + "/my work"
	r.Environ = []string{"HOME=" + r.Home, "PROJECTS=" + r.Home, "PATH=" + r.Home + "/bin:/usr/bin:/bin"}
	r.script("my work/login", "touch "+r.Home+"/ran")
	r.script("my own/login", "echo username=me; echo password=own")
	r.link("short", r.Workspace)
	r.link("bin/git-credential-linked", r.Workspace+"/login")
	r.link("bin/linked-login", r.Workspace+"/login")
	login := func(helper string) (string, error) {
		user := runner.GitSettings{{Section: "credential", Key: "helper", Value: helper}}
		_, password, err := Git{Launcher: func() *Launcher { return r.Launcher }}.Login(t.Context(), user, approvals.Remote{Scheme: "https", Host: "forge.test"})
		return password, err
	}
	for _, helper := range []string{
		`!"` + r.Workspace + `/login"`, `!~/my\ work/login`, `!"$HOME"/short/login`, `!$PROJECTS/short/login`, `!echo $(~/short/login)`,
		`!true&&~/short/login`, `!sh<~/short/login`, `!sh -c '"$HOME/my work/login"'`, `!cd short && ./login`, "linked", "!linked-login",
	} {
		if _, err := login(helper); err == nil || !strings.Contains(err.Error(), "workspace") {
			t.Errorf("the helper %s: %v", helper, err)
		}
		if script, ok := strings.CutPrefix(helper, "!"); ok {
			if _, err := r.secret("sh", "-c", script); err == nil || !strings.Contains(err.Error(), "workspace") {
				t.Errorf("the command %s: %v", script, err)
			}
		}
	}
	if password, err := login(`!"$HOME/my own/login"`); password != "own" || r.plantRan() {
		t.Errorf("got %q, %v; a planted file ran: %v", password, err, r.plantRan())
	}
}

func TestNoSSHConfigRunsAFileOfTheWorkspace(t *testing.T) {
	r := newRig(t)
	r.link("bin/relay", r.Workspace+"/bin/key")
	for line, refused := range map[string]bool{
		"ProxyCommand relay %h": true, "proxycommand=relay": true, `Match exec "true && relay"`: true, `IdentityFile "%d/work/id"`: true,
		"Host work relay": false, "ProxyCommand key work": false, "IdentityFile ~/.ssh/work": false,
	} {
		r.script("config", line)
		if err := r.checkSSHConfig(r.Home+"/config", 0); (err != nil) != refused {
			t.Errorf("%s: %v", line, err)
		}
	}
}
