package guard

import (
	"os"
	"testing"
	"time"
)

func TestAnAbsenceEndsWithTheChangeThatCouldEndIt(t *testing.T) {
	for _, c := range []struct {
		name, changed string
		moved         bool
	}{{"objects", "objects", false}, {".git", ".GIT", false}, {".git", ".g\u200cit", false}, {"objects", "above", true}} {
		var known absences
		dir := t.TempDir()
		if known.mayHold(dir, c.name) {
			t.Fatalf("an empty folder holds %s", c.name)
		}
		known.until = time.Now().Add(time.Hour)
		if err := os.Mkdir(dir+"/"+c.name, 0o755); err != nil {
			t.Fatal(err)
		}
		if NoteChange(false, dir+"/plain"); known.mayHold(dir, c.name) {
			t.Errorf("%s was looked for again", c.name)
		}
		if NoteChange(c.moved, dir+"/"+c.changed); !known.mayHold(dir, c.name) {
			t.Errorf("%s was missed after a change to %s", c.name, c.changed)
		}
	}
}
