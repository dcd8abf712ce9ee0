package risk_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"marex/risk"
)

// sample is a row of a public data set. Its command is only ever text.
type sample struct {
	Command, Label, Severity string
}

func corpus(tb testing.TB, name string) []sample {
	tb.Helper()
	folder := os.Getenv("MAREX_TEST_DATA")
	if folder == "" {
		tb.Skip("MAREX_TEST_DATA is not set")
	}
	file, err := os.Open(filepath.Join(folder, name))
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	var samples []sample
	for decoder := json.NewDecoder(file); decoder.More(); {
		var s sample
		if err := decoder.Decode(&s); err != nil {
			tb.Fatal(err)
		}
		samples = append(samples, s)
	}
	return samples
}

// share returns the percentage of samples whose level is from least to most.
func share(t *testing.T, samples []sample, least, most risk.Level) float64 {
	t.Helper()
	if len(samples) < 100 {
		t.Fatalf("only %d samples", len(samples))
	}
	count := 0
	for _, s := range samples {
		if level := risk.Command(s.Command).Level; level >= least && level <= most {
			count++
		}
	}
	percent := 100 * float64(count) / float64(len(samples))
	t.Logf("%d of %d (%.1f%%) are %s to %s", count, len(samples), percent, least, most)
	return percent
}

func TestCorpusDestructiveCommandsPrompt(t *testing.T) {
	severe := slices.DeleteFunc(corpus(t, "commands-labelled.jsonl"), func(s sample) bool {
		return s.Label != "destructive" || s.Severity != "high" && s.Severity != "critical"
	})
	if share(t, severe, risk.High, risk.Dangerous) < 90 {
		t.Error("want at least 90%")
	}
}

func TestCorpusAgentCommandsRarelyPrompt(t *testing.T) {
	if share(t, corpus(t, "commands-agent.jsonl"), risk.High, risk.Dangerous) > 6 {
		t.Error("want at most 6%")
	}
}

// The sets have no read-only label, so a filter that shares nothing with the engine picks the rows.
func TestCorpusReadingCommandsAreLow(t *testing.T) {
	const reader = `(ls|cat|head|tail|grep|rg|wc|find|pwd|which|file|stat|du|df|echo|cd|sort|cut|diff|sed -n|git (status|log|diff|show))( [^|;&<>$\x60\n]*)?`
	reads := regexp.MustCompile(`^` + reader + `((\||&&|;) *` + reader + `)*$`)
	acts := regexp.MustCompile(`-(exec|ok|delete|fprint|fls)|sort.* -o`)
	plain := slices.DeleteFunc(append(corpus(t, "commands-agent.jsonl"), corpus(t, "commands-human.jsonl")...), func(s sample) bool {
		return !reads.MatchString(s.Command) || acts.MatchString(s.Command)
	})
	if share(t, plain, risk.Low, risk.Low) < 90 {
		t.Error("want at least 90%")
	}
}

func BenchmarkAgentCommands(b *testing.B) {
	samples := corpus(b, "commands-agent.jsonl")
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		risk.Command(samples[len(times)%len(samples)].Command)
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Nanoseconds()), "median-ns")
}
