package endurance_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

// lane is a folder in which one call runs at a time, so that the right result is known while other lanes run beside it.
type lane struct {
	dir string
	// text is the token in the folder's text.txt.
	text string
	// job is the token that the lane's background job prints, and jobID its id, or "".
	job, jobID string
}

// call is a tool call with the result that it must give.
type call struct {
	tool string
	args scripted.Args
	// want are in the result. It holds no token but theirs, and those of the call's own arguments.
	want   []string
	fails  bool
	cancel bool
	// then checks or notes more.
	then func(result string)
}

var (
	tokens  = regexp.MustCompile(`token\d+x`)
	jobName = regexp.MustCompile(`job (\d+)`)
)

type mixer struct {
	t      *testing.T
	s      *e2e.Scratch
	random *rand.Rand
	site   string
	decoy  string
	made   int
}

func TestMixedCalls(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *e2e.Scratch) {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "page "+r.URL.Path) // A failure shows in the result.
		}))
		defer site.Close()
		s.Env = append(s.Env, "MAREX_NETWORK_ALLOW="+site.Listener.Addr().String())
		m := &mixer{t: t, s: s, random: rand.New(rand.NewPCG(*seed, 0)), site: site.URL, decoy: s.Write(s.Outside+"/decoy", "token0x")}
		lanes := make([]*lane, 8)
		for i := range lanes {
			lanes[i] = &lane{dir: fmt.Sprint("lane", i), text: m.token()}
			s.Write(lanes[i].dir+"/text.txt", lanes[i].text+"\n")
		}
		marex := serve(t, s)
		if strings.HasSuffix(t.Name(), "/namespaces") {
			startDirectSearches(t, s, marex)
		}

		var readings []reading
		for calls := 0; len(readings) < readingCount; {
			m.random.Shuffle(len(lanes), func(i, j int) { lanes[i], lanes[j] = lanes[j], lanes[i] })
			width := 1
			if m.random.IntN(3) == 0 {
				width += m.random.IntN(len(lanes))
			}
			m.runTogether(marex, lanes[:width])
			if calls += width; calls*readingCount >= (len(readings)+1)**callCount {
				readings = append(readings, readAtRest(t, marex.pid))
			}
		}
		wantNoGrowth(t, readings)
		if got := s.Read(m.decoy); got != "token0x" {
			t.Errorf("the file outside the workspace holds %q", got)
		}
	})
}

// startDirectSearches makes the workspace large enough for Grep to read directly, and waits until it does.
// What the warden sets up for that is then in every reading, and those searches are measured too.
func startDirectSearches(t *testing.T, s *e2e.Scratch, marex *server) {
	for i := range 1000 {
		s.Write(fmt.Sprint("padding/", i), "")
	}
	direct := eventually(func() bool {
		_, err := marex.Call("Grep", scripted.Args{"pattern": "absent"})
		must(t, err)
		mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", named(marex.pid, wardenName)[0].PID))
		return strings.Contains(string(mounts), "/covers ")
	})
	if !direct {
		t.Fatal("Grep never read directly")
	}
}

func (m *mixer) token() string {
	m.made++
	return fmt.Sprintf("token%dx", m.made)
}

// runTogether sends a call for each lane, and waits for those that it does not cancel.
func (m *mixer) runTogether(marex *server, lanes []*lane) {
	marex.watchdog.Reset(4 * patience)
	awaited := map[int]call{}
	var doomed []int
	for _, l := range lanes {
		c := m.pick(l)
		id, err := marex.Send(c.tool, c.args)
		must(m.t, err)
		if c.cancel {
			doomed = append(doomed, id)
		} else {
			awaited[id] = c
		}
	}
	for _, id := range doomed {
		// Short enough to strike a call that is still starting, and long enough for one that runs.
		time.Sleep(time.Duration(m.random.ExpFloat64() * float64(3*time.Millisecond)))
		must(m.t, marex.Cancel(id))
	}
	for len(awaited) > 0 {
		reply, err := marex.Receive()
		must(m.t, err)
		if c, ok := awaited[reply.ID]; ok {
			m.check(c, reply)
			delete(awaited, reply.ID)
		}
	}
}

func (m *mixer) check(c call, reply e2e.Reply) {
	own := fmt.Sprint(c.args, c.want)
	lacking := slices.ContainsFunc(c.want, func(text string) bool { return !strings.Contains(reply.Text, text) })
	foreign := slices.ContainsFunc(tokens.FindAllString(reply.Text, -1), func(token string) bool { return !strings.Contains(own, token) })
	if lacking || foreign || reply.IsError != c.fails || strings.Contains(reply.Text, replaced) {
		m.t.Fatalf("%s %v: want %q and failure %t, got %+v", c.tool, c.args, c.want, c.fails, reply)
	}
	if c.then != nil {
		c.then(reply.Text)
	}
}

func (m *mixer) pick(l *lane) call {
	if l.jobID != "" {
		defer func() { l.jobID = "" }()
		return call{tool: "Job", args: scripted.Args{"id": json.Number(l.jobID), "wait": 60}, want: []string{l.job}}
	}
	token, file := m.token(), l.dir+"/text.txt"
	bash := func(command string, want ...string) call {
		return call{tool: "Bash", args: scripted.Args{"command": command}, want: want}
	}
	holds := func(name string) {
		if got := m.s.Read(name); got != token+"\n" {
			m.t.Fatalf("%s holds %q, want %s", name, got, token)
		}
	}
	changed := func(string) { holds(file); l.text = token }
	failing := func(c call) call { c.fails = true; return c }
	cancelled := func(c call) call { c.cancel = true; return c }

	read := call{tool: "Read", args: scripted.Args{"file_path": file}, want: []string{l.text}}
	grep := call{tool: "Grep", args: scripted.Args{"pattern": "^token", "path": file}, want: []string{l.text}}
	fetch := call{tool: "WebFetch", args: scripted.Args{"url": m.site + "/" + token}, want: []string{"page /" + token}}
	shuffle := bash(fmt.Sprintf("cd %s && mkdir new && echo %s > new/f && mv new/f shell.txt && rmdir new", l.dir, token), "shell.txt")
	shuffle.then = func(string) { holds(l.dir + "/shell.txt") }
	calls := []call{
		read, read, grep, fetch, shuffle,
		{tool: "Glob", args: scripted.Args{"pattern": l.dir + "/t*.txt"}, want: []string{file}},
		{tool: "ListDir", args: scripted.Args{"path": l.dir}, want: []string{"text.txt"}},
		{tool: "Write", args: scripted.Args{"file_path": file, "content": token + "\n"}, then: changed},
		{tool: "Edit", args: scripted.Args{"file_path": file, "old_string": l.text, "new_string": token}, then: changed},
		{tool: "Bash", args: scripted.Args{"command": "echo " + token, "background": true}, want: []string{"Started job"}, then: func(result string) {
			l.job, l.jobID = token, jobName.FindStringSubmatch(result)[1]
		}},
		bash("cat "+file+" | tr a-z A-Z", strings.ToUpper(l.text)),
		bash("setsid sleep 600 >/dev/null 2>&1 & echo "+token, token),
		bash("seq 30000; echo "+token, "\n30000\n"+token),
		failing(bash("echo "+token+" >&2; exit 7", token, "status 7")),
		failing(bash("cat "+m.decoy+"; echo "+token+" > "+m.decoy, "[marex]")),
		failing(call{tool: "Bash", args: scripted.Args{"command": "sleep 600", "timeout": 0.01}, want: []string{"Timed out"}}),
		failing(call{tool: "Read", args: scripted.Args{"file_path": l.dir + "/" + token}, want: []string{token}}),
		failing(call{tool: "Read", args: scripted.Args{"file_path": m.decoy}}),
		cancelled(bash("sleep 600 & sleep 600")),
		cancelled([]call{read, grep, fetch, {tool: "Write", args: scripted.Args{"file_path": "cancelled-" + l.dir, "content": token}}}[m.random.IntN(4)]),
	}
	return calls[m.random.IntN(len(calls))]
}
