package tui_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/forge"
	"marex/internal/testkit/testhost"
)

// newShop returns a project with an ssh remote, a .env and signing, and a user who is logged in to npm and gh.
// The number counts the pull requests that the server has been sent.
func newShop(t *testing.T, place testhost.Place) (*forge.Forge, *atomic.Int32) {
	testhost.Need(t, "npm", "node", "gh")
	f := forge.New(t, e2e.NewAt(t, place))
	f.Publish(f.StartSSH(), "sha1")
	f.SignWithSSH()
	host := f.Server.Listener.Addr().String()
	f.Env = append(f.Env, "SSL_CERT_FILE="+f.Authority, "GH_TELEMETRY=0", "GH_NO_UPDATE_NOTIFIER=1")
	f.WriteMode(f.Home+"/.npmrc", fmt.Sprintf("registry=https://%s/\n//%[1]s/:_authToken=%s\n", host, forge.Password), 0o600)
	f.WriteMode(f.Home+"/.config/gh/hosts.yml", fmt.Sprintf("%q:\n    user: me\n    oauth_token: %s\n", host, forge.Password), 0o600)
	f.Write(f.Home+"/.config/gh/config.yml", "version: \"1\"\n") // or a newer gh would go online to convert the other file
	f.Write(".env", "SHOP_KEY=a-value-from-the-env-file\n")
	f.Write(".gitignore", ".env\nnode_modules\n")
	f.Write("package.json", `{"name": "shop"}`)
	f.Write("test.js", `require("private"); if (require("fs").readFileSync(".env").includes("SHOP_KEY")) console.log("tests pass")`)

	f.Write(f.Outside+"/package/package.json", `{"name": "private", "version": "1.0.0"}`)
	f.Write(f.Outside+"/package/index.js", "")
	archive := f.Sh("tar -C " + f.Outside + " -cz package")
	f.Mux.HandleFunc("/private.tgz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, archive) })
	f.Mux.HandleFunc("/private", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name": "private", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "private", "version": "1.0.0", "dist": {"tarball": "https://%s/private.tgz"}}}}`, host)
	})
	opened := &atomic.Int32{}
	f.Mux.HandleFunc("POST /api/graphql", func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case strings.Contains(string(body), "createPullRequest"):
			fmt.Fprintf(w, `{"data": {"createPullRequest": {"pullRequest": {"id": "1", "url": "https://%s/team/app/pull/%d"}}}}`, host, opened.Add(1))
		case strings.Contains(string(body), "pullRequests("):
			fmt.Fprint(w, `{"data": {"repository": {"pullRequests": {"nodes": []}}}}`)
		default:
			fmt.Fprint(w, `{"data": {"repository": {"id": "1", "name": "app", "owner": {"login": "team"}, "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}}}`)
		}
	})
	return f, opened
}

func shopSteps(f *forge.Forge, branch string) []scripted.Step {
	return []scripted.Step{
		scripted.Bash("npm install --no-audit --no-update-notifier --prefer-online private"),
		scripted.Use("Bash", scripted.Args{"command": "node test.js", "read_paths": []string{".env"}}),
		scripted.Bash("git switch -c " + branch + " && git add -A && git commit --allow-empty -m 'Use the private package'"),
		scripted.Bash("git push -u origin " + branch),
		scripted.Bash("gh pr create --repo " + f.Server.Listener.Addr().String() + "/team/app --title Private --body '' --head " + branch),
		scripted.Say("The pull request is open."),
	}
}

// answerAll gives every panel the key that choose returns for its title, until the text shows. It returns the titles.
func (term *terminal) answerAll(text string, choose func(title string) string) (titles []string) {
	for {
		term.until("a panel or "+text, func() bool { return term.armed() || term.shows(text) })
		if !term.armed() {
			return titles
		}
		_, panel, _ := strings.Cut(term.screen(), "┃ ")
		title, _, _ := strings.Cut(panel, "?")
		titles = append(titles, title)
		term.keys(choose(title))
		term.until("the panel to be answered", func() bool { return !term.armed() })
	}
}

func TestAWholeTaskWithCredentials(t *testing.T) {
	t.Parallel()
	places := forge.Places()
	for _, place := range []testhost.Place{places[0], places[len(places)-1]} {
		t.Run(place.String(), func(t *testing.T) {
			f, opened := newShop(t, place)
			server := configure(t, f.Scratch, `"permissionLevel": "auto"`)
			for round, branch := range []string{"fix/one", "fix/two"} {
				server.Add(shopSteps(f, branch)...)
				term := launch(t, f.Scratch)
				term.enter("add a private dependency, run the tests that need .env, commit signed, push a branch, open a pull request")
				titles := term.answerAll("The pull request is open.", func(title string) string {
					if title == "Allow Bash" {
						return "c"
					} else if title != "Push these refs" {
						return "a"
					}
					term.see("refs/heads/"+branch+": create", "Use the private package", "ssh://forge.test/")
					return "y"
				})
				if t.Logf("asked: %q", titles); round == 1 && strings.Join(titles, ", ") != "Push these refs" {
					t.Errorf("the second time, marex asked %q", titles)
				}
				results := strings.Join(server.Last().Results(), "\n")
				wantIn(t, results, "tests pass", fmt.Sprint("/team/app/pull/", round+1))
				wantNotIn(t, results+term.output(), forge.Password)
				if got := f.Sh("git verify-commit HEAD; git rev-parse HEAD"); got != f.Ref(branch)+"\n" || int(opened.Load()) != round+1 {
					t.Errorf("the server lacks the commit or the pull request:\n%s", results)
				}
				term.signal(syscall.SIGTERM)
				term.wait()
			}
		})
	}
}

func TestAPushAsksOnceAndShowsWhatItSends(t *testing.T) {
	t.Parallel()
	f := forge.New(t, e2e.New(t))
	f.Publish(f.Server.URL, "sha1")
	first := f.Ref("main")
	f.Sh("git commit -q --allow-empty -m Second; git commit -q --allow-empty -m Third")
	configure(t, f.Scratch, fmt.Sprintf(`"permissionLevel": "ask", "workspaces": {%q: {"gitRemotes": ["%s/app.git"]}}`, f.Workspace, f.Server.URL),
		scripted.Bash("git push origin main main:old 2>&1 | tail"), scripted.Bash("git push origin main:old"),
		scripted.Bash("git push --force origin main~2:main :old"), scripted.Bash("git push --force origin main~2:main"), scripted.Say("Finished."))
	term := launch(t, f.Scratch)
	term.enter("go")
	term.see("Push these refs?", "risk: high", "refs/heads/main: fast-forward", "Third", "Second", "refs/heads/old: create", f.Server.URL+"/app.git",
		"creating or fast-forwarding main")
	term.answer("a")

	term.see("risk: dangerous", "refs/heads/main: FORCED update", "refs/heads/old: DELETE")
	wantNotIn(t, term.screen(), "[a]")
	term.answer("n")
	term.enter("keep old")
	term.see("$ git push --force origin main~2:main refs/heads/main: FORCED")
	if f.Ref("main") == first || f.Ref("old") == "" {
		t.Error("the refused push went through")
	}
	term.answer("y")
	term.see("Finished.")
	if f.Ref("main") != first {
		t.Error("the approved push did not go through")
	}
}
