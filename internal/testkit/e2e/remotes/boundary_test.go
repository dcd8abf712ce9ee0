package remotes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/forge"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

// The rating of a pipe is not that of its parts.
func TestAPushHidesNoDangerousCommand(t *testing.T) {
	f := overHTTPS(t)
	f.Write("kept/file", "")
	server := scripted.Serve(t, scripted.Bash("echo 'rm -rf kept' | sh && git push origin HEAD:fix/a"),
		scripted.Bash("echo made | xargs touch && git push origin HEAD:fix/b"), scripted.Say("Done."))
	f.Config(fmt.Sprintf(`{"baseUrl": %q, "model": "m", "permissionLevel": "auto", "workspaces": {%q: {"pushAllow": ["fix/*"]}}}`, server.URL, f.Workspace))
	f.Run("-p", "push").Out("Done.")
	if !f.Exists("kept/file") || !f.Exists("made") {
		t.Errorf("the workspace has %s", f.Sh("ls"))
	}
	wantRef(t, f, "fix/a", "")
	wantRef(t, f, "fix/b", head(f))
}

func TestATokenInPlaceOfTheUserStaysOutside(t *testing.T) {
	f := overHTTPS(t)
	f.Open = func(r *http.Request) bool { name, _, _ := r.BasicAuth(); return name == forge.Password }
	f.Mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := r.BasicAuth()
		http.Error(w, "no access for "+name, http.StatusForbidden)
	})
	at := func(login, path string) string {
		return "git remote set-url origin " + strings.Replace(f.Server.URL, "//", "//"+login+"@", 1) + path
	}
	f.Sh("git config --global credential.helper '!true'")
	for _, login := range []string{forge.Password, forge.Password + ":", forge.Password + ":x-oauth-basic"} {
		f.Sh(at(login, "/app.git"))
		f.Jailed("git ls-remote", "--credential", "git").Never(forge.Password).Want(0).Out("refs/heads/main")
		f.Sh(at(login, "/shut"))
		f.Jailed("git ls-remote 2> seen || cat seen", "--credential", "git").Out("no access for").Never(forge.Password)
		f.Sh("! grep -r " + forge.Password + " seen ~/.marex .marex")
	}

	// git repeats the user when it asks for the password.
	f.Sh("git remote set-url origin " + f.Server.URL + "/app.git; git config --global credential.helper '!echo username=" + forge.Password + " #'")
	f.Jailed("git ls-remote", "--credential", "git").Err("no helper gave a login").Never(forge.Password)
}

func TestALoginLeavesNoSessionInTheJail(t *testing.T) {
	testhost.Need(t, "curl")
	f := overHTTPS(t)
	f.Sh("git remote set-url origin " + f.Server.URL + "/app")
	f.Mux.HandleFunc("/app/info/refs", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "session=decoy")
		fmt.Fprint(w, "logged in")
	})
	f.Jailed("curl -si "+f.Server.URL+"/app/info/refs?service=git-upload-pack", "--credential", "git").Out("logged in").Never("decoy")
}

func TestARemotesRequestsCannotBeLedElsewhere(t *testing.T) {
	testhost.Need(t, "curl")
	f := overHTTPS(t)
	f.Sh("git remote set-url origin " + f.Server.URL + "/app")
	f.Open = func(*http.Request) bool { return true }
	f.Mux.HandleFunc("/app/info/refs", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header) })
	f.Jailed("curl -s --http1.1 -H 'Connection: Upgrade' -H 'Upgrade: other' -H 'X-Original-Url: /page' -u me:own "+f.Server.URL+"/app/info/refs?service=git-upload-pack",
		"--credential", "git").Out("User-Agent", "Authorization").Never("Upgrade", "/page")
}

func TestTheJailsOwnGitConfigLeavesLaterCommitsSigned(t *testing.T) {
	f := signing(t, e2e.New(t), "ssh")
	f.Sh("git remote add origin forge.test:app.git")
	for _, script := range []string{
		`git config --global commit.gpgSign ''`,
		`git config -f ~/more commit.gpgSign false; git config --global include.path more`,
		`mv ~/more ~/linked; ln -s linked ~/.gitconfig`,
		`ssh-keygen -q -t ed25519 -N '' -f ~/own; git config --global user.signingKey ~/own`,
	} {
		f.Jailed("rm -f ~/.gitconfig; " + script).Want(0)
		f.Jailed(commit+"Signed", "--credential", "git-sign").Want(0)
		if got := f.Sh("git log -1 --format=%G?"); got != "G\n" {
			t.Errorf("after %s, the signature is %q", script, got)
		}
	}
	// A test's own repository can still do without.
	f.Jailed("rm ~/.gitconfig; git config --global user.name Other").Want(0)
	f.Jailed(`cd "$TMPDIR"; git init -q own; cd own; git config commit.gpgSign false; ` + commit + "Unsigned").Want(0)
}

func TestEverySpellingOfTrueHasCommitsSigned(t *testing.T) {
	f := signing(t, e2e.New(t), "ssh")
	f.Sh(`git config --global --unset commit.gpgSign; printf '[Commit]\r\nGPGSign\r\n' >> ~/.gitconfig`)
	f.Jailed(commit+"Signed", "--credential", "git-sign").Want(0)
	f.Sh("git verify-commit HEAD")
}

// In landlock mode, a command could be the server on such a port.
func TestNoLoginGoesInTheClearToAPortThatIsNotReserved(t *testing.T) {
	f := overHTTPS(t)
	plain := httptest.NewServer(f)
	defer plain.Close()
	address := strings.Replace(plain.URL, "127.0.0.1", "localhost", 1) + "/app.git"
	server := scripted.Serve(t, scripted.Bash("touch started; until test -e added; do sleep 0.05; done"),
		scripted.Bash("git ls-remote second > refs"), scripted.Say("Done."))
	f.Config(fmt.Sprintf(`{"baseUrl": %q, "model": "m", "permissionLevel": "auto"}`, server.URL))
	f.Run("permissions", "add", "gitRemotes", address).Want(0)
	add := f.Program("sh", "-c", "until test -e started; do sleep 0.05; done; git remote add second "+address+"; touch added")
	must.Do(add.Start())
	t.Cleanup(func() { _, _ = add.Process.Kill(), add.Wait() })
	f.Run("-p", "list").Out("Done.")
	if refs, log := f.Read("refs"), f.Read(f.Home+"/helper.log"); refs != "" || log != "" {
		t.Errorf("the login was sent: %q, %q", refs, log)
	}
	f.Jailed("git ls-remote second").Want(0).Out("refs/heads/main")
}

func TestAPushThatMarexCannotReadKeepsTheCommandsPrompt(t *testing.T) {
	f := forge.New(t, e2e.New(t))
	f.Sh("git init -q; " + commit + "First; git remote add origin forge.test:app.git")
	f.Env = append(f.Env, "GIT_SSH_COMMAND=touch ran; false", "GIT_SSH_VARIANT=ssh")
	for _, level := range []string{"ask", "auto"} {
		server := scripted.Serve(t, scripted.Bash("git push origin main"), scripted.Say("Done."))
		f.Config(fmt.Sprintf(`{"baseUrl": %q, "model": "m", "permissionLevel": %q, "envAllow": ["GIT_SSH_COMMAND"],
			"workspaces": {%q: {"commandAllow": [%q]}}}`, server.URL, level, f.Workspace, map[string]string{"ask": "make", "auto": "git push"}[level]))
		f.Run("-p", "push").Out("Done.")
		if ran := f.Exists("ran"); ran != (level == "auto") {
			t.Errorf("at the level %s, the push ran: %v", level, ran)
		}
	}
}

func TestSigningThatIsSetForAFolderBehindALink(t *testing.T) {
	f := signing(t, e2e.New(t), "ssh")
	f.Sh(`git config --global --unset commit.gpgSign; git config -f ~/signing commit.gpgSign true
		ln -s "$PWD" ~/projects; git config --global includeIf.gitdir:~/projects/.path signing
		cd ~/projects; ` + commit + "Outside; git verify-commit HEAD")
	f.Jailed(commit+"Signed", "--credential", "git-sign").Want(0)
	f.Sh("git verify-commit HEAD")
}
