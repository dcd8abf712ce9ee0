package tui_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func serve(port int) string {
	return fmt.Sprintf(`printf 'ready \033]2;evil\a\n'; node -e 'require("http").createServer((_, r) => r.end("from the job")).listen(%d, "127.0.0.1")'`, port)
}

func inBackground(command string) scripted.Step {
	return scripted.Use("Bash", scripted.Args{"command": command, "background": true})
}

// get returns what the port of the host's loopback serves, or "".
func get(port int) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d/", port))
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestAJobIsListedPublishedAndStopped(t *testing.T) {
	t.Parallel()
	testhost.Need(t, "node")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		port := freePort(t)
		server := configure(t, s, `"permissionLevel": "auto"`, inBackground("sleep 600"), inBackground(serve(port)),
			scripted.Use("Job", scripted.Args{"id": 2}), scripted.Say("Started."), scripted.Use("Job", scripted.Args{"id": 2}), scripted.Say("Seen."))
		term := launch(t, s)
		term.enter("/jobs")
		term.see("There are no background jobs.")
		term.enter("go")
		term.see("Started.", "· 2 jobs", "Job 2 listens")
		term.enter("/jobs")
		term.see("▸ Job 2", "│ ready", "Job 1 running · sleep 600")
		term.enter("")
		term.see("Stop it")
		if term.shows("· namespaces") || term.shows("jail: namespaces") {
			if term.see(fmt.Sprint("Publish port ", port)); get(port) != "" {
				t.Fatal("the port is on the host before it is published")
			}
			term.enter(down)
			term.see(fmt.Sprint("job 2 is at http://localhost:", port))
			term.enter("/jobs")
			term.see(fmt.Sprint("running · localhost:", port))
			term.enter("")
		}
		if got := get(port); got != "from the job" {
			t.Fatalf("the host got %q", got)
		}
		term.enter(down)
		term.see("Job 2 has been stopped.", "· 1 job ·")
		term.until("the port to be free", func() bool {
			listener, err := net.Listen("tcp4", fmt.Sprint("127.0.0.1:", port))
			return err == nil && listener.Close() == nil
		})
		term.enter("/jobs")
		term.see("stopped")
		term.enter("\r")
		term.see("Output of job 2: ready")
		term.enter("look")
		term.see("Seen.")
		wantIn(t, server.Last().LastText(), "The user stopped this job.")
		wantNotIn(t, term.output(), "\x1b]2;evil")
	})
}

func TestAJobThatFailsAtOnceIsReported(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	configure(t, s, `"permissionLevel": "auto"`, inBackground("echo no such'' script; exit 3"), scripted.Say("Started."))
	term := launch(t, s, "start it")
	term.see("Started.", "Job 1 has ended with exit status 3")
	term.enter("/jobs")
	term.see("Job 1 exit status 3", "│ no such script")
	wantNotIn(t, term.screen(), "· 1 job")
}

func TestNoJobGetsThePortOfTheEndpointOrOfACredential(t *testing.T) {
	t.Parallel()
	testhost.Need(t, "node")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		// The endpoint goes down once the jobs have started, and only then do they listen.
		server := scripted.Serve(t)
		var own int
		if _, err := fmt.Sscanf(server.URL, "http://127.0.0.1:%d", &own); err != nil {
			t.Fatal(err)
		}
		lent := freePort(t)
		const wait = "until [ -e go ]; do sleep 0.05; done; "
		server.Add(inBackground(wait+serve(own)), inBackground(wait+serve(lent)), scripted.Say("Started."))
		s.Env = append(s.Env, "API_TOKEN=a-decoy-token-value")
		s.Config(fmt.Sprintf(`{"baseUrl": %q, "model": "m", "credentials": {"api": {"hosts": ["localhost:%d"], "env": "API_TOKEN"}}}`, server.URL, lent))
		term := launch(t, s)
		term.enter("go")
		term.see("Started.", "· 2 jobs")
		term.must(server.Close())
		s.Write("go", "")
		if term.shows("landlock") {
			term.see("Job 1 has ended with exit status 1", "Job 2 has ended with exit status 1")
			return
		}
		term.see("Job 1 listens", "Job 2 listens")
		for i, port := range []int{lent, own} {
			term.enter("/jobs")
			term.see("Background jobs")
			term.enter(strings.Repeat(down, i))
			term.see(fmt.Sprint("Publish port ", port))
			term.enter(down)
			if term.see(fmt.Sprintf("publish port %d: it", port), "use another port"); get(port) != "" {
				t.Errorf("port %d was published", port)
			}
			s.Run("run", "--publish", fmt.Sprint(port), "--", "true").Want(125).Err("use another port")
		}
		term.enter("/exit")
		term.wait()
		s.Run("audit").Want(0).Out("Publish")
	})
}
