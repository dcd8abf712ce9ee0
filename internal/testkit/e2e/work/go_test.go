package work

import (
	"archive/zip"
	"bytes"
	"errors"
	"testing"

	"marex/internal/testkit/e2e"
)

// publishModule puts a version of a module in a folder that Go can use as a proxy.
func publishModule(t *testing.T, s *e2e.Scratch, module, version, source string) {
	t.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	file, err := writer.Create(module + "@" + version + "/lib.go")
	if err == nil {
		_, err = file.Write([]byte(source))
	}
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	versions := s.Outside + "/" + module + "/@v/"
	s.Write(versions+version+".zip", archive.String())
	s.Write(versions+version+".mod", "module "+module+"\n")
	s.Write(versions+version+".info", `{"Version":"`+version+`"}`)
}

func TestGo(t *testing.T) {
	each(t, "go", func(t *testing.T, s *e2e.Scratch) {
		adopt(t, s, ask(t, "go", "env", "GOROOT"), s.Home+"/sdk/go", "VERSION", "go.env", "bin", "lib", "pkg", "src")
		setPath(s, s.Home+"/sdk/go/bin")
		publishModule(t, s, "example.com/public", "v1.0.0", "package public\n\nconst N = 40\n")
		publishModule(t, s, "corp.example/Private", "v1.0.0", "package private\n\nconst N = 2\n")
		s.Sh("mv " + s.Outside + "/corp.example/Private '" + s.Outside + "/corp.example/!private'")
		s.Write("go.mod", "module app\n\ngo 1.21\n\nrequire (\n\texample.com/public v1.0.0\n\tcorp.example/Private v1.0.0\n)\n")
		s.Write("main.go", "package main\n\nimport (\n\tprivate \"corp.example/Private\"\n\t\"example.com/public\"\n)\n\nfunc main() { println(public.N + private.N) }\n")
		s.Write("main_test.go", "package main\n\nimport \"testing\"\n\nfunc TestRuns(t *testing.T) { t.TempDir() }\n")
		s.Sh("export GOFLAGS=-modcacherw GOSUMDB=off GOPROXY=file://" + s.Outside + "; go mod tidy; go mod download; go env -w GOPRIVATE=corp.example/Private CGO_ENABLED=0")
		s.Untouched(s.Home + "/go")

		jailed(s, "go build -o app . && ./app && go test -vet=off .").Want(0).Err("42").Out("ok").Never("cached", "refused")
		jailed(s, "go test -vet=off . && go install . && app").Want(0).Out("(cached)").Err("42").Never("refused")
		jailed(s, "go clean -modcache").Want(0)
	})
}
