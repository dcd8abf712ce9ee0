package records_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"marex/internal/records/audit"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/risk"
	"marex/runner"
)

// grow gives a workspace turns of usage, and ten audit records for each.
func grow(s *e2e.Scratch, turns int) {
	var lines strings.Builder
	log := audit.New(storeOf(s))
	defer log.Close()
	for turn := range turns {
		session, at := fmt.Sprintf("%012x", turn/10), time.Now().Add(time.Duration(turn-turns)*5*time.Minute)
		fmt.Fprintf(&lines, `{"v":1,"time":%q,"session":%q,"model":"model-%d","inputTokens":%d,"outputTokens":900,"cachedTokens":8000,`+
			`"cacheWriteTokens":0,"latencyMs":4200,"cost":0.03}`+"\n", at.UTC().Format(time.RFC3339), session, turn%4, 10_000+turn%9000)
		log.SetSession(session)
		for call := range 5 {
			id := strconv.Itoa(turn*5 + call)
			must.Do(log.Intent(runner.Intent{
				ID: id, Origin: runner.FromModel, Tool: "Bash", Args: []byte(`{"command":"go test ./package` + id + `/..."}`),
				Permission: risk.Auto, Level: risk.Medium, Reasons: []risk.Reason{{Level: risk.Medium, Text: "builds or tests", Part: "go test"}},
				Decision: risk.Allow, DecidedBy: runner.ByLevel, Mode: runner.ModeNamespaces, Policy: &runner.Policy{WriteWorkspace: true},
			}))
			outcome := runner.Outcome{ID: id, Tool: "Bash", State: runner.Done, Duration: time.Second}
			if call == 0 {
				outcome.Denials = []runner.Denial{{Rule: "outside", Target: "/run/userdb/1000.user"}}
			}
			if call == 1 && turn%100 == 0 {
				outcome.Denials = []runner.Denial{{Rule: "hidden", Target: "/w/.env"}}
			}
			must.Do(log.Outcome(outcome))
		}
	}
	s.WriteMode(".marex/usage.jsonl", lines.String(), 0o600)
}

// BenchmarkRecords times the binary with few records and with a million, which take about 400 MB of disk.
func BenchmarkRecords(b *testing.B) {
	for _, turns := range []int{1000, 100_000} {
		b.Run(fmt.Sprintf("%d-turns", turns), func(b *testing.B) {
			s := e2e.New(b)
			grow(s, turns)
			s.Run("usage").Want(0)
			get := dashboard(b, s)
			for _, job := range []struct {
				name string
				do   func()
			}{
				{"usage", func() { s.Run("usage").Want(0) }},
				{"usage-with-rebuild", func() { must.Do(os.Remove(s.Path(".marex/usage.db"))); s.Run("usage").Want(0) }},
				{"dashboard", func() { get("/", "") }},
				{"timeline", func() { get("/audit", "") }},
				{"sessions", func() { get("/sessions", "") }},
				{"oldest-session", func() { get("/session", "session=000000000000") }},
				{"report", func() { s.Run("report").Want(0) }},
				{"audit-denied", func() { s.Run("audit", "--denied").Want(0) }},
				{"fruitless-search", func() { get("/audit", "q=absent") }},
				{"audit-since", func() { s.Run("audit", "--since", "0s").Want(0) }},
				{"run-true", func() { s.Run("run", "--", "true").Want(0) }},
			} {
				b.Run(job.name, func(b *testing.B) {
					for b.Loop() {
						job.do()
					}
				})
			}
			b.Run("verify", func(b *testing.B) {
				var peak int
				for b.Loop() {
					peak = max(peak, peakKB(s, "audit", "verify"))
				}
				b.ReportMetric(float64(peak)/1024, "peak-MB")
			})
		})
	}
}

// peakKB runs marex and returns its peak resident memory. A child's rusage will not do,
// as it starts from its parent's peak, so this samples the kernel's high-water mark.
func peakKB(s *e2e.Scratch, args ...string) (peak int) {
	cmd := s.Command(args...)
	must.Do(cmd.Start())
	for {
		_, field, running := strings.Cut(s.Read(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)), "VmHWM:")
		if !running {
			must.Do(cmd.Wait())
			return peak
		}
		peak = must.Get(strconv.Atoi(strings.Fields(field)[0]))
		time.Sleep(time.Millisecond)
	}
}
