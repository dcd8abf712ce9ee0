package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"marex/risk"
)

const (
	maxPatternBytes = 16 << 10
	maxURLBytes     = 16 << 10
	maxContextLines = 1000
	maxGrepOffset   = 10_000
)

// registry lists the tools whose body runs in a worker.
var registry = []Args{
	ReadArgs{}, WriteArgs{}, EditArgs{}, ListDirArgs{}, GlobArgs{}, GrepArgs{}, WebFetchArgs{}, WebSearchArgs{},
}

// All returns the zero arguments of each tool.
func All() []Args { return slices.Clone(registry) }

// Args is the arguments of one tool, as a model sends them. The type's methods are the whole tool.
type Args interface {
	Tool() Tool
	// Validate reports what is wrong that can be seen without touching a file.
	Validate() error
	// Operands returns the argument that a person is shown, and the path that the call needs.
	Operands() (subject, path string)
	// run is the body. It acts on the request's path, which has been checked, never on the one in the arguments.
	run(request) (Output, error)
}

// Change is implemented by each tool that needs [ChangeFile].
type Change interface {
	// Texts returns the text before and after, as far as the arguments alone tell.
	Texts() (before, after string)
}

// Normalizer is implemented by a tool that rewrites its arguments before they are checked.
type Normalizer interface {
	Normalize(resolve func(path string) (string, error)) Args
}

// Tool is what a tool declares about itself.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage
	// Level and Reason are the rating of every call.
	Level  risk.Level
	Reason string
	Needs  Needs
}

// Needs is what the jail must open for a tool.
type Needs int

// The needs.
const (
	ReadFolder      Needs = iota // to read its path
	ReadFile                     // the same, and the version that it saw is remembered
	SearchWorkspace              // to read its path, which must be in the workspace
	ChangeFile                   // to change its path
	Web                          // the proxy
	SearchEngine                 // the proxy, with the configured search engine approved
)

// Network reports whether the tool uses the proxy, and so has no path.
func (n Needs) Network() bool { return n == Web || n == SearchEngine }

// Schema returns the JSON Schema of an object. Keep it terse: every request to a model carries it.
func Schema(required, properties string) json.RawMessage {
	if required != "" {
		required = `,"required":[` + required + `]`
	}
	return json.RawMessage(`{"type":"object","properties":{` + properties + `}` + required + `}`)
}

// Decode returns arguments of the same tool, read from JSON. With an error, they hold what could be read.
func Decode(tool Args, encoded []byte) (Args, error) {
	args := reflect.New(reflect.TypeOf(tool))
	err := json.Unmarshal(encoded, args.Interface())
	return args.Elem().Interface().(Args), err
}

func required(name, value string) error {
	if value == "" {
		return fmt.Errorf("%s is required", name)
	}
	return nil
}

func bounded(name, value string, limit int) error {
	if len(value) > limit {
		return fmt.Errorf("%s is over %s", name, size(int64(limit)))
	}
	return required(name, value)
}

func parseWebURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("the URL must be whole and start with http:// or https://")
	}
	return parsed, nil
}
