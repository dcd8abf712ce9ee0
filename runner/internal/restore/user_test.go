package restore

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
)

// A user edits, builds and holds files open during and between random turns. Then the turns are
// undone and redone in random order, while the user works on.
func TestRandomTurnsBesideAUser(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		for seed := range int64(seeds / 2) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				w := &workshop{rig: newRig(t), random: rand.New(rand.NewSource(seed)), held: map[string]*os.File{}, restored: map[string]bool{}}
				w.userHolds = true
				w.play()
			})
		}
	}, testhost.Native())
}

// workshop is a rig with a user in it. Each line that anybody writes is unique, and the user's start with "user".
type workshop struct {
	*rig
	random *rand.Rand
	lines  int
	held   map[string]*os.File
	// restored holds the user's lines that a turn had destroyed and an undo has brought back.
	restored map[string]bool
	story    []string
}

// Sources are built into out/. Documents are also renamed, which no build by file times can follow.
var (
	sources   = []string{"a.c", "b.c"}
	documents = []string{"x", "y", "dir/z"}
)

func (w *workshop) play() {
	w.Cleanup(func() {
		for _, file := range w.held {
			file.Close()
		}
		if w.Failed() {
			w.Log(strings.Join(w.story, "\n"))
		}
	})
	w.write(".gitignore", "out/\n")
	w.mkdir("out")
	w.mkdir("dir")
	for range 8 {
		w.userActs()
	}
	command := func() {
		for range 1 + w.random.Intn(4) {
			if w.act("turn"); w.random.Intn(4) == 0 {
				w.recorder.Poll()
				w.userActs()
			}
		}
	}
	for range 3 {
		w.tell("a turn begins")
		w.turn(command)
		w.userActs()
		w.command(command)
		w.userActs()
	}
	for range 6 {
		w.restore([]Task{Undo, Undo, Redo}[w.random.Intn(3)])
		if w.random.Intn(3) == 0 {
			w.userActs()
		}
	}
}

func (w *workshop) tell(words ...any) { w.story = append(w.story, fmt.Sprintln(words...)) }

func (w *workshop) pick(names []string) string { return names[w.random.Intn(len(names))] }

func (w *workshop) pickAny() string { return w.pick([][]string{sources, documents}[w.random.Intn(2)]) }

func (w *workshop) newLine(who string) string {
	w.lines++
	return fmt.Sprintf("%s-%d%s\n", who, w.lines, strings.Repeat(".", w.lines)) // no two versions have one size
}

func (w *workshop) read(name string) (string, bool) {
	content, err := os.ReadFile(w.path(name))
	return string(content), err == nil
}

func (w *workshop) act(who string) {
	name := w.pickAny()
	content, exists := w.read(name)
	switch kind := w.random.Intn(8); {
	case kind < 2:
		w.tell(who, "builds")
		for _, source := range sources {
			if content, ok := w.read(source); ok && !w.upToDate(source) {
				w.write("out/"+source, strings.ToUpper(content))
			}
		}
	case kind < 3 && exists:
		w.tell(who, "removes", name)
		w.remove(name)
	case kind < 5 && exists && filepath.Ext(name) == "":
		dest := w.pick(documents)
		w.tell(who, "renames", name, dest)
		w.rename(name, dest)
	case kind < 6:
		w.tell(who, "saves", name, w.lines+1)
		w.write(name+".new", w.newLine(who))
		w.rename(name+".new", name)
	default:
		w.tell(who, "appends to", name, w.lines+1)
		w.write(name, content+w.newLine(who))
	}
}

func (w *workshop) userActs() {
	name := w.pickAny()
	switch file, kind := w.held[name], w.random.Intn(6); {
	case kind == 0 && file == nil:
		w.tell("user opens", name)
		if file, err := os.OpenFile(w.path(name), os.O_WRONLY|os.O_APPEND, 0); err == nil {
			w.held[name] = file
		}
	case kind < 3 && file != nil:
		w.tell("user writes to the open", name, w.lines+1)
		_, err := file.WriteString(w.newLine("user"))
		must(w, err)
	case file != nil && kind == 3:
		w.tell("user closes", name)
		must(w, file.Close())
		delete(w.held, name)
	default:
		w.asUser(func() { w.act("user") })
	}
}

func (w *workshop) upToDate(source string) bool {
	in, inErr := os.Stat(w.path(source))
	out, outErr := os.Stat(w.path("out/" + source))
	return inErr == nil && outErr == nil && out.ModTime().After(in.ModTime())
}

// survey returns the user's lines in the tree, and the held files that have a name.
func (w *workshop) survey() (lines map[string]bool, named map[*os.File]bool) {
	lines, named = map[string]bool{}, map[*os.File]bool{}
	must(w, filepath.Walk(w.root, func(path string, info fs.FileInfo, err error) error {
		content, _ := os.ReadFile(path)
		for line := range strings.Lines(string(content)) {
			if strings.HasPrefix(line, "user") {
				lines[line] = true
			}
		}
		for _, file := range w.held {
			if open, err := file.Stat(); err == nil && os.SameFile(open, info) {
				named[file] = true
			}
		}
		return err
	}))
	return lines, named
}

func (w *workshop) restore(task Task) {
	if _, ok := w.job(task); !ok {
		return
	}
	must(w, w.recorder.Begin("", 1<<30))
	before, namedBefore := w.survey()
	w.tell(w.run(task))
	after, named := w.survey()
	for line := range after {
		w.restored[line] = w.restored[line] || !before[line]
	}
	for line := range before {
		if !after[line] && (task == Undo || !w.restored[line]) {
			w.Fatalf("%s lost %q", task, line)
		}
	}
	if !maps.Equal(named, namedBefore) {
		w.Fatalf("%s replaced a file that is open for writing", task)
	}
	for _, source := range sources {
		in, _ := w.read(source)
		if out, _ := w.read("out/" + source); w.upToDate(source) && out != strings.ToUpper(in) {
			w.Fatalf("after %s, the build of %s passes for up to date", task, source)
		}
	}
}
