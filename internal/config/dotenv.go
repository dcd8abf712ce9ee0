package config

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/hashicorp/go-envparse"
)

const keySuffix = "_API_KEY"

// dotenv is the keys in a workspace's .env.
type dotenv struct {
	path   string
	info   fs.FileInfo
	values map[string]string
	// mistakes holds an error for each variable whose line cannot be read, and err one for the whole file.
	mistakes map[string]error
	err      error
}

// readDotenv reads those of the wanted variables whose names end in _API_KEY. It parses no other
// line, since the rest of the file is written for other programs, in dialects of their own.
func readDotenv(path string, wanted []string) dotenv {
	d := dotenv{path: path, values: map[string]string{}, mistakes: map[string]error{}}
	text, info, err := readText(path)
	// A Python virtual environment is often a folder named .env.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errIrregular) {
		d.err = err
	}
	if bytes.IndexByte(text, 0) >= 0 {
		d.err = errors.New(path + " is not UTF-8: save the file as UTF-8")
	}
	if d.info = info; !bytes.Contains(text, []byte(keySuffix)) {
		return d
	}
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))) {
		number++
		assigned, value, _ := strings.Cut(line, "=")
		words := strings.Fields(assigned)
		if len(words) == 2 && words[0] == "export" {
			words = words[1:]
		}
		if len(words) != 1 || !strings.HasSuffix(words[0], keySuffix) || !slices.Contains(wanted, words[0]) {
			continue
		}
		name := words[0]
		parsed, err := envparse.Parse(strings.NewReader(name + "=" + strings.TrimSpace(value)))
		d.values[name] = strings.TrimSpace(parsed[name])
		delete(d.mistakes, name)
		if err != nil {
			// The parser's own message can quote part of the key.
			d.mistakes[name] = &FileError{Path: path, Line: number, Problem: "the value of " + name + " has an unmatched quote or a bad escape"}
		}
	}
	return d
}

func (d dotenv) holdsKey() bool {
	for _, value := range d.values {
		if value != "" {
			return true
		}
	}
	return len(d.mistakes) > 0
}
