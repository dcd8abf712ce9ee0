package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// fixture is a workspace's content. The stages share one copy, and take turns in it.
type fixture struct {
	name string
	fill func(dir string) error
}

// in returns the workspace's path, having made it if this is its first use.
func (f fixture) in(parent string) (string, error) {
	dir := filepath.Join(parent, f.name)
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, os.ErrExist) {
		return dir, nil
	}
	if err == nil {
		err = f.fill(dir)
		syscall.Sync()
	}
	return dir, err
}

func runIn(dir, script string) error {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	_, err := output(cmd)
	return err
}

func empty() fixture { return fixture{"empty", func(string) error { return nil }} }

const (
	archiveName = "src.tar"
	// A toolchain in the module cache is read-only, and Debian's has a link for src.
	pack = `tar -chf ` + archiveName + ` --hard-dereference --mode=u+w -C "$(go env GOROOT)" src`
)

func goArchive() fixture {
	return fixture{"archive", func(dir string) error { return runIn(dir, pack) }}
}

func goSource() fixture {
	return fixture{"source", func(dir string) error { return runIn(dir, pack+"; "+unpack+"; rm "+archiveName) }}
}

const server = `package main

import (
	"log"
	"net/http"
)

func main() {
	log.Fatal(http.ListenAndServe("localhost:8080", http.FileServer(http.Dir("."))))
}
`

func goProgram() fixture {
	return fixture{"program", func(dir string) error {
		return errors.Join(os.WriteFile(dir+"/main.go", []byte(server), 0o644), runIn(dir, "go mod init server"))
	}}
}

// repository has its files in git's index, a hundred to a folder, and an untracked .env for marex to hide.
func repository(files int) fixture {
	return fixture{fmt.Sprint("repository-", files), func(dir string) error {
		for i := range files {
			folder := fmt.Sprintf("%s/d%d", dir, i/100)
			if err := os.MkdirAll(folder, 0o755); err != nil {
				return err
			}
			if err := os.WriteFile(fmt.Sprintf("%s/f%d", folder, i%100), []byte("text\n"), 0o644); err != nil {
				return err
			}
		}
		return runIn(dir, "git init -q; git add .; echo NAME=value > .env")
	}}
}
