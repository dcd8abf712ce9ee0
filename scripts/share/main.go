// Command share writes the files that are installed beside the binary: the man page and the
// completions, made from the command line's grammar, and the config's JSON Schema and the AppArmor profile.
//
// Its argument is the folder that stands for PREFIX/share.
package main

import (
	"bytes"
	"compress/gzip"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"marex/internal/config"
	"marex/jail/shellquote"
)

//go:embed *.tmpl
var templates embed.FS

//go:embed marex.apparmor
var profile []byte

func main() {
	err := errors.New("name one folder to write to")
	if len(os.Args) == 2 {
		err = write(os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "share:", err)
		os.Exit(1)
	}
}

func write(dir string) error {
	m, err := describe()
	if err != nil {
		return err
	}
	all, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join, "zshArguments": zshArguments, "zshQuote": shellquote.Quote,
		"fishQuote": fishQuote, "fishValue": fishValue, "roff": roff, "roffBlocks": roffBlocks,
	}).ParseFS(templates, "*.tmpl")
	if err != nil {
		return err
	}
	files := map[string][]byte{
		"marex/config.schema.json": []byte(config.Schema),
		"marex/apparmor/marex":     profile,
	}
	for name, path := range map[string]string{
		"man.tmpl":  "man/man1/marex.1.gz",
		"bash.tmpl": "bash-completion/completions/marex",
		"zsh.tmpl":  "zsh/site-functions/_marex",
		"fish.tmpl": "fish/vendor_completions.d/marex.fish",
	} {
		var text bytes.Buffer
		if err := all.ExecuteTemplate(&text, name, m); err != nil {
			return err
		}
		files[path] = text.Bytes()
	}
	for path, content := range files {
		if err := save(filepath.Join(dir, path), content); err != nil {
			return err
		}
	}
	return nil
}

func save(path string, content []byte) error {
	if filepath.Ext(path) == ".gz" {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(content)
		if err = errors.Join(err, packer.Close()); err != nil {
			return err
		}
		content = packed.Bytes()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
