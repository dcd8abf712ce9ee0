package e2e_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
)

type layer struct{ parts, mayImport []string }

// layers says what each part of the module may import from it. A package takes the first row that it lies within.
var layers = []layer{
	{[]string{"jail"}, []string{"jail"}},
	{[]string{"risk"}, nil},
	{[]string{"approvals"}, []string{"risk"}},
	{[]string{"runner"}, []string{"runner", "approvals", "risk", "jail"}},
	{[]string{"internal/front"}, []string{"internal", "runner", "approvals", "risk"}},
	{[]string{"internal", "scripts"}, []string{"scripts", "internal", "runner", "approvals", "risk", "jail"}},
	{[]string{"cmd/marex"}, []string{"internal/front/cli"}},
}

// mayStartProcesses is the only code in the binary that may create a process. The last alone does so outside the jail.
var mayStartProcesses = []string{"jail", "runner/internal/tools", "internal/credentials"}

// processStarters are the names, outside os/exec, through which Go code creates a process or becomes another program.
var processStarters = []string{"os.StartProcess", "syscall.StartProcess", "syscall.ForkExec", "syscall.Exec", "unix.Exec"}

type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	Imports, Deps   []string
}

func within(path string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(path+"/", "marex/"+part+"/") })
}

func TestLayout(t *testing.T) {
	packages := listPackages(t)
	binary := packages[slices.IndexFunc(packages, func(p listed) bool { return p.ImportPath == "marex/cmd/marex" })]
	for _, p := range packages {
		row := slices.IndexFunc(layers, func(l layer) bool { return within(p.ImportPath, l.parts) })
		if row < 0 {
			t.Errorf("%s is in a folder that the layout does not have", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			if strings.HasPrefix(imported, "marex/") && !within(imported, layers[row].mayImport) {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
		shipped := p.ImportPath == binary.ImportPath || slices.Contains(binary.Deps, p.ImportPath)
		if shipped && !within(p.ImportPath, mayStartProcesses) {
			checkStartsNoProcess(t, p)
		}
	}
	for _, dependency := range binary.Deps {
		if dependency == "testing" || within(dependency, []string{"internal/testkit"}) {
			t.Errorf("the binary contains %s, which is test support", dependency)
		}
	}
}

func listPackages(t *testing.T) []listed {
	root, err := e2e.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	e2e.Binary(t) // It makes `go test` run this again whenever a source file has changed.
	list := exec.Command("go", "list", "-buildvcs=false", "-json=ImportPath,Dir,GoFiles,Imports,Deps", "./...")
	list.Dir = root
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	var packages []listed
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	return packages
}

func checkStartsNoProcess(t *testing.T, p listed) {
	if slices.Contains(p.Imports, "os/exec") {
		t.Errorf("%s imports os/exec", p.ImportPath)
	}
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && slices.Contains(processStarters, types.ExprString(selector)) {
				t.Errorf("%s/%s uses %s", p.ImportPath, name, types.ExprString(selector))
			}
		}
	}
}
