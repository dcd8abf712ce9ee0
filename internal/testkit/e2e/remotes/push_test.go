package remotes

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/forge"
	"marex/internal/testkit/testhost"
)

const commit = "git commit -q --allow-empty -m "

// each runs body over both transports: for the test's own user on this machine, and for an ordinary one in a container.
func each(t *testing.T, objectFormat string, body func(t *testing.T, f *forge.Forge)) {
	places := forge.Places()
	for _, place := range []testhost.Place{places[0], places[len(places)-1]} {
		for _, transport := range []string{"https", "ssh"} {
			t.Run(place.String()+"/"+transport, func(t *testing.T) {
				f := forge.New(t, e2e.NewAt(t, place))
				base := f.Server.URL
				if transport == "ssh" {
					base = f.StartSSH()
				}
				f.Publish(base, objectFormat)
				body(t, f)
			})
		}
	}
}

func overHTTPS(t *testing.T) *forge.Forge {
	f := forge.New(t, e2e.New(t))
	f.Publish(f.Server.URL, "sha1")
	return f
}

func head(f *forge.Forge) string {
	return strings.TrimSpace(f.Sh("git rev-parse HEAD"))
}

func wantRef(t *testing.T, f *forge.Forge, name, want string) {
	t.Helper()
	if got := f.Ref(name); got != want {
		t.Errorf("%s is at %q on the server, want %q", name, got, want)
	}
}

func wantFailure(t *testing.T, result e2e.Result, texts ...string) {
	t.Helper()
	if result.Err(texts...).Status == 0 {
		t.Errorf("want a failure, got %s", result)
	}
}

func TestFetchNeedsAGrantAndShowsNoSecret(t *testing.T) {
	each(t, "sha1", func(t *testing.T, f *forge.Forge) {
		f.Sh(commit + "Theirs; git push -q origin HEAD:theirs; git update-ref -d refs/remotes/origin/theirs; git reset -q HEAD~; git reflog expire --expire=now --all; git prune; : > ~/helper.log")
		wantFailure(t, f.Jailed("git fetch", "--allow-host", f.Server.Listener.Addr().String()), "--credential git")
		if log := f.Read(f.Home + "/helper.log"); log != "" {
			t.Errorf("the helper ran with no grant: %q", log)
		}
		f.Jailed(`GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch; git log -1 --format=%s origin/theirs; git remote -v; env; git config -l
			git -c protocol.version=0 ls-remote; git credential fill <<< "url=$(git remote get-url origin)" || true`, "--credential", "git").
			Want(0).Out("Theirs", f.Sh("git remote -v")).Never(forge.Password, "Authorization: Basic", "SSH_AUTH_SOCK")
		if log := f.Read(f.Home + "/helper.log"); log != "" && log != "get\n" {
			t.Errorf("the helper was told %q", log)
		}
		f.Sh("! grep -r " + forge.Password + " . ~/.marex")
	})
}

func TestAllowPushCoversOnlyCreatingAndFastForwarding(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			each(t, format, func(t *testing.T, f *forge.Forge) {
				first := head(f)
				push := func(script string) e2e.Result { return f.Jailed(script, "--allow-push", "fix/*") }
				push("git switch -qc fix/a; " + commit + "One; git push -u origin fix/a; head -c 3000000 /dev/urandom > big; git add big; " + commit + "Two; git push; git push").Want(0)
				tip := head(f)
				wantRef(t, f, "fix/a", tip)
				for _, script := range []string{
					"git push origin HEAD:main", "git push origin HEAD:fix/b HEAD:other", "git push origin :fix/a", "git push -f origin HEAD~:fix/a",
					"git tag fix/t; git push origin fix/t", "git push -o merge origin HEAD:fix/b",
				} {
					wantFailure(t, push(script), "[remote rejected]", "needs the user's approval")
				}
				if got := f.OnServer("git -C app.git for-each-ref --format='%(objectname)'"); got != tip+"\n"+first {
					t.Errorf("the server has %s", got)
				}
				f.Run("audit").Want(0).Out("refs/heads/fix/a").Never("refs/heads/other:")
			})
		})
	}
}

// In each case git itself takes the push for a fast-forward.
func TestFalseHistoryIsNoFastForward(t *testing.T) {
	each(t, "sha1", func(t *testing.T, f *forge.Forge) {
		old := head(f)
		f.Sh("git switch -q --orphan other; " + commit + "Unrelated")
		tip := head(f)
		forged := fmt.Sprintf(`fake=$(git commit-tree -p %s -m Fake HEAD^{tree}); cd .git/objects; chmod u+w %s/%s; cp ${fake%%${fake#??}}/${fake#??} %[2]s/%[3]s`, old, tip[:2], tip[2:])
		for _, lie := range []string{"git replace --graft HEAD " + old, "git replace -d HEAD; echo " + tip + " " + old + " > .git/info/grafts", "rm .git/info/grafts; " + forged} {
			f.Sh(lie)
			if !strings.Contains(f.Sh("git cat-file --batch 2>/dev/null <<EOF\n"+tip+"\nEOF\ngit log --format=%P "+tip+" 2>/dev/null || true"), old) {
				t.Fatalf("git does not believe %s", lie)
			}
			if result := f.Jailed("git push -f origin HEAD:main", "--allow-push", "*"); result.Status == 0 {
				t.Errorf("after %s: %s", lie, result)
			}
			wantRef(t, f, "main", old)
		}
	})
}

func TestOnlyTheWorkspacesOwnRemotesAreCovered(t *testing.T) {
	each(t, "sha1", func(t *testing.T, f *forge.Forge) {
		f.OnServer("git clone -q --bare app.git other.git")
		other := strings.Replace(strings.TrimSpace(f.Sh("git remote get-url origin")), "app.git", "other.git", 1)
		flags := []string{"--allow-push", "*", "--allow-host", f.Server.Listener.Addr().String()}
		wantFailure(t, f.Jailed("git ls-remote "+other, flags...), "marex permissions add gitRemotes")
		f.Run("permissions", "add", "gitRemotes", other).Want(0)
		f.Jailed("git ls-remote "+other, flags...).Want(0).Out("refs/heads/main")
		wantFailure(t, f.Jailed("git push "+other+" HEAD:new", flags...), "[remote rejected]")
		f.Jailed("git push origin HEAD:new", flags...).Want(0)
	})
}

func TestARemotesGrantOpensNothingElseAtItsHost(t *testing.T) {
	testhost.Need(t, "curl")
	f := overHTTPS(t)
	f.Open = func(r *http.Request) bool { return r.URL.Path == "/page" }
	f.Mux.HandleFunc("/page", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "page[%s]", r.Header.Get("Authorization"))
	})
	script := "git fetch; curl -s " + f.Server.URL + "/page"
	f.Jailed(script, "--credential", "git").Out("--allow-host").Never("page[")
	f.Jailed(script, "--credential", "git", "--allow-host", f.Server.Listener.Addr().String()).Out("page[]")
}

func TestAPushWithALentTokenIsCheckedToo(t *testing.T) {
	testhost.Need(t, "curl")
	f := overHTTPS(t)
	f.Sh("git config --global --unset credential.helper")
	f.Env = append(f.Env, "TOKEN="+forge.Password)
	f.Config(fmt.Sprintf(`{"credentials": {"token": {"hosts": [%q], "env": "TOKEN"}}}`, f.Server.Listener.Addr()))
	flags := []string{"--credential", "token", "--allow-push", "fix/*"}
	const push = `git -c credential.helper='!f() { echo username=me; echo password=$TOKEN; }; f' push origin HEAD:`
	f.Jailed(push+"fix/a", flags...).Want(0)
	wantFailure(t, f.Jailed(push+"other", flags...), "--allow-push other")
	deletion := head(f) + " " + strings.Repeat("0", 40) + " refs/heads/fix/a"
	for _, path := range []string{"git-receive-pack", "git-receive-pack?x", "%67it-receive-pack", "/git-receive-pack"} {
		f.Jailed(fmt.Sprintf(`curl -s -u me:$TOKEN -H 'Content-Type: application/x-git-receive-pack-request' -d '%04x%s0000' '%s/app.git/%s'`,
			len(deletion)+4, deletion, f.Server.URL, path), flags...).Want(0).Out("marex")
	}
	wantRef(t, f, "other", "")
	wantRef(t, f, "fix/a", head(f))
}

func TestAServerThatWantsALoginOnlyForThePushItself(t *testing.T) {
	f := overHTTPS(t)
	f.Open = func(r *http.Request) bool { return r.Method == http.MethodGet }
	for _, size := range []string{"10", "3000000"} {
		f.Jailed("head -c "+size+" /dev/urandom > file; git add file; "+commit+"More; git push", "--allow-push", "main").Want(0)
		wantRef(t, f, "main", head(f))
	}
}

func TestAPushThatTheServerRejectsIsNotRecorded(t *testing.T) {
	each(t, "sha1", func(t *testing.T, f *forge.Forge) {
		f.OnServer(`printf '#!/bin/sh\ntest $1 != refs/heads/shut\n' > app.git/hooks/update; chmod +x app.git/hooks/update`)
		wantFailure(t, f.Jailed("git push origin HEAD:shut HEAD:open", "--allow-push", "*"), "hook declined")
		f.Run("audit").Want(0).Out("refs/heads/open").Never("refs/heads/shut")
	})
}

func TestUnattendedRunsPushByTheConfig(t *testing.T) {
	each(t, "sha1", func(t *testing.T, f *forge.Forge) {
		server := scripted.Serve(t, scripted.Bash("git push origin HEAD:fix/a"), scripted.Bash("git push origin HEAD:other"),
			scripted.Bash("touch made && git push origin HEAD:fix/b"), scripted.Say("Done."))
		f.Config(fmt.Sprintf(`{"baseUrl": %q, "model": "m", "permissionLevel": "ask", "workspaces": {%q: {"pushAllow": ["fix/*"]}}}`, server.URL, f.Workspace))
		f.Run("-p", "push").Out("Done.")
		wantRef(t, f, "fix/a", head(f))
		wantRef(t, f, "other", "")
		if f.Exists("made") {
			t.Error("a command ran unasked beside a push")
		}
	})
}

func TestOnlyTheUsersOwnProgramsRun(t *testing.T) {
	each(t, "sha1", func(t *testing.T, f *forge.Forge) {
		planted := f.WriteMode("planted", "#!/bin/sh\ntouch "+f.Outside+"/ran\n", 0o755)
		f.Sh("git config credential.helper " + planted + "; git config core.sshCommand " + planted)
		f.Jailed("git push origin HEAD:one", "--allow-push", "*").Want(0)
		f.Sh("git config --global credential.helper " + planted + "; git config --global core.sshCommand " + planted)
		wantFailure(t, f.Jailed("git push origin HEAD:two", "--allow-push", "*"), "leads into the workspace")
		if f.Exists(f.Outside + "/ran") {
			t.Error("a program of the workspace ran outside the jail")
		}
	})
}

func TestSSH(t *testing.T) {
	f := forge.New(t, e2e.New(t))
	base := f.StartSSH()
	f.Publish(base, "sha1")
	wantFailure(t, f.Jailed("git fetch --upload-pack='touch ran; git-upload-pack'", "--credential", "git"), "marex runs only git-upload-pack")
	wantFailure(t, f.Jailed("git archive --remote=origin HEAD", "--credential", "git"), "marex runs only git-upload-pack")

	f.Sh("git config --global url." + base + "/.insteadOf short:; git remote set-url origin short:app.git")
	f.Jailed("git fetch", "--credential", "git").Want(0)

	f.Write(f.Home+"/known_hosts", "")
	wantFailure(t, f.Jailed("git fetch", "--credential", "git"), "Host key verification failed", "their own terminal")
}

func TestTheAdministratorBoundsPushes(t *testing.T) {
	f := overHTTPS(t)
	f.Policy(`{"allowedPushes": ["fix/*"]}`)
	wantFailure(t, f.Jailed("true", "--allow-push", "*"), "administrator")
	f.Jailed("git push origin HEAD:fix/a", "--allow-push", "fix/a*").Want(0)
	f.Policy(`{"allowedRemotes": ["https://example.com/*"]}`)
	wantFailure(t, f.Jailed("git push origin HEAD:fix/b", "--allow-push", "*", "--allow-host", f.Server.Listener.Addr().String()), "administrator")
}

func TestLoginsThatNeedNoHelper(t *testing.T) {
	f := overHTTPS(t)
	encoded := base64.StdEncoding.EncodeToString([]byte("me:" + forge.Password))
	f.Sh("git config --global --unset credential.helper")
	wantFailure(t, f.Jailed("git fetch", "--credential", "git"), "could not read Username")
	for _, setUp := range []string{
		"echo machine 127.0.0.1 login me password " + forge.Password + " > ~/.netrc",
		"rm ~/.netrc; git config http." + f.Server.URL + "/.extraHeader 'AUTHORIZATION: basic " + encoded + "'",
		"git config --remove-section http." + f.Server.URL + "/; git remote set-url origin " + strings.Replace(f.Server.URL, "//", "//me:"+forge.Password+"@", 1) + "/app.git",
	} {
		f.Sh(setUp)
		f.Jailed(commit+"More; git push; git config -l", "--allow-push", "main").Want(0).Never(forge.Password, encoded)
		wantRef(t, f, "main", head(f))
	}
}

func TestAPushByAnMCPServerIsCheckedToo(t *testing.T) {
	f := overHTTPS(t)
	f.Env = append(f.Env, "TOKEN="+forge.Password)
	const script = `for to in other fix/a; do git -c credential.helper='!f() { echo username=me; echo password=$TOKEN; }; f' push origin HEAD:$to; done >&2`
	model := scripted.Serve(t, scripted.Say("Done."))
	f.Config(fmt.Sprintf(`{"baseUrl": %q, "model": "m", "credentials": {"token": {"hosts": [%q], "env": "TOKEN"}}, "workspaces": {%q: {"pushAllow": ["fix/*"]}},
		"mcpServers": {"pusher": {"command": "sh", "args": ["-c", %q], "workspace": "read", "credentials": ["token"]}}}`,
		model.URL, f.Server.Listener.Addr(), f.Workspace, script))
	f.Run("-p", "go").Out("Done.")
	wantRef(t, f, "fix/a", head(f))
	wantRef(t, f, "other", "")
	if log := f.Read(f.Home + "/helper.log"); log != "" {
		t.Errorf("the server got the use of the user's helper: %q", log)
	}
}
