package tools

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"marex/risk"
)

// This file is a whole tool, and this is its one line. It is in a variable's
// initializer because a worker takes over in init.
var _ = func() bool { registry = append(registry, lineCountArgs{}); return true }()

type lineCountArgs struct {
	Path string `json:"path"`
}

func (lineCountArgs) Tool() Tool {
	return Tool{
		Name: "LineCount", Level: risk.Low, Reason: "only reads", Needs: ReadFile,
		Description: "Count the lines of a file.", Schema: Schema(`"path"`, `"path":{"type":"string"}`),
	}
}

func (a lineCountArgs) Validate() error                  { return required("path", a.Path) }
func (a lineCountArgs) Operands() (subject, path string) { return a.Path, a.Path }

func (lineCountArgs) run(r request) (Output, error) {
	content, err := os.ReadFile(r.location().path)
	return textOutput(fmt.Sprint(bytes.Count(content, []byte("\n"))), err)
}

func TestANewToolIsOneFileAndOneLine(t *testing.T) {
	j := newJailed(newTree(t, "f", "one\ntwo\n", ".marex/log", "KEY=decoy\n"))
	all := All()
	args, err := Decode(all[len(all)-1], []byte(`{"path": "f"}`))
	must(t, err)
	wantText(t, j.do(Job{Args: args, Path: j.path("f")}).Text, "2")
	j.denies(Job{Args: args, Path: j.path(".marex/log")}, fs.ErrNotExist)
}
