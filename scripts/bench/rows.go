package main

import (
	"fmt"
	"strings"
)

// row is one piece of work. Its first entrant is marex, and its second, if any, is the peer that the ratio is taken against.
type row struct {
	name, title, unit string
	rounds            int
	entrants          []entrant
	// must and aim are the targets in namespaces mode. Few rows have one in landlock mode.
	must, aim, landlockMust target
}

// target is an upper bound on the ratio to the peer, or else on marex's own figure.
type target struct{ ratio, value float64 }

// same is the target for a cost that should not grow. It leaves room for noise.
var same = target{ratio: 1.1}

// entrant is one way to do a row's work.
type entrant struct {
	name      string
	workspace fixture
	prepare   preparation
	// programs must be on PATH, or the entrant is left out.
	programs []string
	// needsNamespaces marks a peer that cannot run in a container. Its figure from outside one serves both modes.
	needsNamespaces bool
}

const (
	// literal is on few enough lines of Go's source for one result to hold them, so that Grep searches the whole tree.
	literal = "ErrAbortHandler"
	unpack  = "tar -xf " + archiveName + " --no-same-owner"
	remove  = "rm -rf src"
)

func rows() []row {
	bareBash := entrant{name: "bash -c true", workspace: empty(), prepare: bare("bash", "-c", "true")}
	return []row{
		{
			name: "cold", title: "marex run -- /bin/true", unit: "ms", rounds: 100,
			must: target{ratio: 2}, aim: target{ratio: 1},
			entrants: []entrant{
				{name: "marex", workspace: empty(), prepare: coldStart},
				sandbox("bubblewrap", bubblewrap, "bwrap"),
				sandbox("codex sandbox", codex, "codex"),
				sandbox("sandbox-runtime", sandboxRuntime, "srt", "bwrap", "socat", "rg"),
			},
		},
		{
			name: "bash", title: "a warm Bash `true` through marex mcp", unit: "ms", rounds: 1000,
			must: target{ratio: 1.75}, aim: target{ratio: 1.2},
			entrants: []entrant{{name: "marex", workspace: empty(), prepare: warmBash("true")}, bareBash},
		},
		{
			name: "bash-new", title: "a warm Bash that may write", unit: "ms", rounds: 500,
			entrants: []entrant{{name: "marex", workspace: empty(), prepare: warmBash("false && touch file; true")}, bareBash},
		},
		{
			name: "read", title: "a warm Read through marex mcp", unit: "ms", rounds: 1000,
			must: target{ratio: 0.6}, aim: target{ratio: 0.2},
			entrants: []entrant{{name: "marex", workspace: goProgram(), prepare: warmRead}, bareBash},
		},
		{
			name: "grep", title: "Grep for a literal in Go's source tree", unit: "ms", rounds: 30,
			must: target{ratio: 2}, aim: target{ratio: 1},
			entrants: []entrant{
				{name: "marex", workspace: goSource(), prepare: warmGrep},
				{name: "ripgrep", workspace: goSource(), prepare: bare("rg", "--hidden", "-n", literal, "."), programs: []string{"rg"}},
			},
		},
		{
			name: "unpack", title: "unpacking and deleting that tree in one run", unit: "ms", rounds: 9,
			must: target{ratio: 2}, aim: target{ratio: 1.2},
			entrants: withAndWithoutJail(goArchive(), "", unpack+" && "+remove),
		},
		{
			name: "unpack-kept", title: "the same in two runs, so that undo keeps every file", unit: "ms", rounds: 9,
			must: target{ratio: 2}, aim: target{ratio: 1.2},
			entrants: withAndWithoutJail(goArchive(), "", unpack, remove),
		},
		{
			name: "build", title: "a cold go build of a program that uses net/http", unit: "ms", rounds: 5,
			must: target{ratio: 1.05}, aim: target{ratio: 1.01}, landlockMust: target{ratio: 1.15},
			entrants: withAndWithoutJail(goProgram(), "go clean -cache && rm -f server", "CGO_ENABLED=0 go build -buildvcs=false -o server ."),
		},
		{
			name: "large", title: "a cold start in a repository of 100,000 files", unit: "ms", rounds: 30,
			must: target{value: 150}, aim: same,
			entrants: []entrant{
				{name: "marex", workspace: repository(100_000), prepare: coldStart},
				{name: "in an empty folder", workspace: empty(), prepare: coldStart},
			},
		},
		{
			name: "change", title: "a warm Bash that changes one file of 100,000", unit: "ms", rounds: 200,
			must: same,
			entrants: []entrant{
				{name: "marex", workspace: repository(100_000), prepare: changeOneFile},
				{name: "one of 1,000", workspace: repository(1000), prepare: changeOneFile},
			},
		},
		{
			name: "memory", title: "marex and its helpers, idle in the UI after a turn: the sum of their RSS", unit: "MB", rounds: 3,
			must: target{value: 60}, aim: target{value: 30},
			entrants: []entrant{{name: "marex", workspace: goProgram(), prepare: idleMemory(sumOfRSS)}},
		},
		{
			name: "memory-shared", title: "the same, with the binary's pages counted once", unit: "MB", rounds: 3,
			must: target{value: 60}, aim: target{value: 30},
			entrants: []entrant{{name: "marex", workspace: goProgram(), prepare: idleMemory(binaryOnce)}},
		},
	}
}

func sandbox(name string, prepare preparation, programs ...string) entrant {
	return entrant{name: name, workspace: empty(), prepare: prepare, programs: programs, needsNamespaces: true}
}

// withAndWithoutJail times shell scripts, each a run of its own, after a script that is not timed.
func withAndWithoutJail(workspace fixture, reset string, timed ...string) []entrant {
	unjailed := func(_ site, argv ...string) []string { return argv }
	return []entrant{
		{name: "marex", workspace: workspace, prepare: scripts(site.jailed, reset, timed)},
		{name: "no jail", workspace: workspace, prepare: scripts(unjailed, reset, timed)},
	}
}

func findRow(name string) (row, error) {
	for _, r := range rows() {
		if r.name == name {
			return r, nil
		}
	}
	return row{}, fmt.Errorf("there is no row named %q; choose from %s", name, rowNames())
}

func rowNames() string {
	var names []string
	for _, r := range rows() {
		names = append(names, r.name)
	}
	return strings.Join(names, ",")
}
