package runner

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"marex/approvals"
	"marex/jail"
	"marex/risk"
	"marex/runner/internal/restore"
)

const (
	// stakeTime is the longest that a prompt waits to say what is at stake.
	stakeTime = 3 * time.Second
	// maxGitListing is the most that is read of a list of files from git.
	maxGitListing = 8 << 20
	// namesShown is how many paths a sentence names before it counts the rest.
	namesShown = 5
)

// summarize returns the last line of a Bash result; "" if the command changed nothing.
func (r *Runner) summarize(c Changes) string {
	total := c.Created + c.Modified + c.Deleted
	if total == 0 {
		return ""
	}
	var counts []string
	for i, count := range []int{c.Created, c.Modified, c.Deleted} {
		if count > 0 {
			counts = append(counts, fmt.Sprint(count, []string{" created", " modified", " deleted"}[i]))
		}
	}
	return fmt.Sprintf("Changed %s (%s): %s", plural(total, "path"), strings.Join(counts, ", "), r.someOf(c.Paths, total))
}

// stakes says what a dangerous command would lose, as far as its text tells what it aims at.
func (r *Runner) stakes(ctx context.Context, assessment risk.Assessment) []string {
	ctx, cancel := context.WithTimeout(ctx, stakeTime)
	defer cancel()
	patterns := r.targetPatterns(assessment.Targets())
	if len(patterns) == 0 {
		return nil
	}
	tally, err := r.countFiles(ctx, patterns)
	if err != nil {
		return nil
	}
	atLeast := ""
	if tally.Partial {
		atLeast = "at least "
	}
	sentences := []string{fmt.Sprintf("At stake: %s%s (%s) in what the command aims at.",
		atLeast, plural(int(tally.Files), "file"), roughSize(tally.Bytes))}
	switch work, err := r.uncommitted(ctx, patterns); {
	case err != nil || tally.Files == 0: // not a repository
	case len(work) == 0:
		sentences = append(sentences, "None holds uncommitted work, ignored files aside.")
	default:
		sentences = append(sentences, fmt.Sprintf("Uncommitted work is in %s: %s", plural(len(work), "file"), r.someOf(work, len(work))))
	}
	if tally.Bytes > r.warm.quota {
		sentences = append(sentences, "That is more than undo can keep ("+quotaSetting+").")
	}
	return sentences
}

// targetPatterns makes the targets absolute, and drops what lies outside the workspace.
func (r *Runner) targetPatterns(targets []string) (patterns []string) {
	for _, target := range targets {
		if rest, ok := strings.CutPrefix(target+"/", "~/"); ok {
			target = r.home + "/" + rest
		}
		if !filepath.IsAbs(target) {
			target = r.workspace + "/" + target
		}
		switch target = filepath.Clean(target); {
		case approvals.Within(target, r.workspace):
			patterns = append(patterns, target)
		case restore.Covers(target, r.workspace):
			patterns = append(patterns, r.workspace)
		}
	}
	return patterns
}

func (r *Runner) countFiles(ctx context.Context, patterns []string) (tally restore.Tally, err error) {
	request := make([]restore.Path, len(patterns))
	for i, pattern := range patterns {
		request[i] = restore.Path(pattern)
	}
	err = r.errand(ctx, errand{
		origin: FromMarex, tool: "Count",
		args: struct {
			Paths []string `json:"paths"`
		}{patterns},
		run: func(ctx context.Context, open *jail.Jail) (ended jail.Result, err error) {
			tally, ended, err = restore.Count.Run(ctx, open, jail.Command{}, request)
			return ended, err
		},
	})
	return tally, err
}

// uncommitted returns the files under the patterns that are modified, staged or untracked.
func (r *Runner) uncommitted(ctx context.Context, patterns []string) (work []string, err error) {
	for _, git := range [][]string{
		{"git", "ls-files", "-z", "--modified", "--others", "--exclude-standard"},
		{"git", "diff", "-z", "--cached", "--name-only", "--relative", "--diff-filter=d"},
	} {
		listing, err := r.capture(ctx, maxGitListing, git...)
		if err != nil {
			return nil, err
		}
		for name := range strings.FieldsFuncSeq(string(listing), func(c rune) bool { return c == 0 }) {
			path := filepath.Join(r.workspace, name)
			if slices.ContainsFunc(patterns, func(pattern string) bool { return restore.Covers(pattern, path) }) {
				work = append(work, path)
			}
		}
	}
	slices.Sort(work)
	return slices.Compact(work), nil
}

// someOf names the first few of total paths on one line.
func (r *Runner) someOf(paths []string, total int) string {
	const longName = 120
	var names []string
	for _, path := range paths[:min(len(paths), namesShown)] {
		name := strings.TrimPrefix(path, r.workspace+"/")
		if len(name) > longName {
			name = "..." + name[len(name)-longName:]
		}
		if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
			name = quoted
		}
		names = append(names, name)
	}
	if total > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), total-len(names))
	}
	return strings.Join(names, ", ")
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func roughSize(bytes int64) string {
	switch {
	case bytes < 1e3:
		return plural(int(bytes), "byte")
	case bytes < 1e6:
		return fmt.Sprintf("%d kB", bytes/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}
