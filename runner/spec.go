package runner

import (
	"encoding/json"
	"slices"
)

const (
	toolRead      = "Read"
	toolWrite     = "Write"
	toolEdit      = "Edit"
	toolListDir   = "ListDir"
	toolGlob      = "Glob"
	toolGrep      = "Grep"
	toolBash      = "Bash"
	toolJob       = "Job"
	toolWebFetch  = "WebFetch"
	toolWebSearch = "WebSearch"
)

// Spec describes a tool to a model.
type Spec struct {
	Name, Description string
	// Schema is the JSON Schema of the arguments.
	Schema json.RawMessage
	// ReadOnly tools change nothing, Destructive ones can overwrite or delete,
	// and OpenWorld ones can reach the network.
	ReadOnly, Destructive, OpenWorld bool
}

// Tools returns the tools on offer. They are the same at every permission
// level, so that a change of level keeps a model's prompt cache.
func (r *Runner) Tools() []Spec {
	return slices.DeleteFunc(specs(), func(spec Spec) bool { return spec.Name == toolWebSearch && r.options.SearchURL == "" })
}

// specs is terse because every request to a model carries it, and small models have little room.
func specs() []Spec {
	schema := func(required, properties string) json.RawMessage {
		if required != "" {
			required = `,"required":[` + required + `]`
		}
		return json.RawMessage(`{"type":"object","properties":{` + properties + `}` + required + `}`)
	}
	return []Spec{{
		Name: toolRead, ReadOnly: true,
		Description: "Read a text file, with line numbers. Paths are relative to the workspace, or absolute.",
		Schema: schema(`"file_path"`, `"file_path":{"type":"string"},`+
			`"offset":{"type":"integer","description":"First line, from 1"},`+
			`"limit":{"type":"integer","description":"Number of lines"}`),
	}, {
		Name: toolWrite, Destructive: true,
		Description: "Create a file and its folders, or replace all of one.",
		Schema:      schema(`"file_path","content"`, `"file_path":{"type":"string"},"content":{"type":"string"}`),
	}, {
		Name: toolEdit, Destructive: true,
		Description: "Replace exact text in a file. old_string must match once, unless replace_all; leave out Read's line numbers.",
		Schema: schema(`"file_path","old_string","new_string"`,
			`"file_path":{"type":"string"},"old_string":{"type":"string"},"new_string":{"type":"string"},"replace_all":{"type":"boolean"}`),
	}, {
		Name: toolListDir, ReadOnly: true,
		Description: "List a folder, by default the workspace.",
		Schema:      schema("", `"path":{"type":"string"}`),
	}, {
		Name: toolGlob, ReadOnly: true,
		Description: "Find workspace files by a pattern such as **/*.go. Honours .gitignore.",
		Schema:      schema(`"pattern"`, `"pattern":{"type":"string"},"path":{"type":"string"}`),
	}, {
		Name: toolGrep, ReadOnly: true,
		Description: "Search workspace files for a regular expression (RE2). Honours .gitignore.",
		Schema: schema(`"pattern"`, `"pattern":{"type":"string"},"path":{"type":"string"},`+
			`"glob":{"type":"string","description":"Only such files, as *.go"},`+
			`"output_mode":{"type":"string","enum":["content","files_with_matches","count"]},`+
			`"-i":{"type":"boolean","description":"Ignore case"},`+
			`"-C":{"type":"integer","description":"Lines of context; also -A and -B"},`+
			`"-A":{"type":"integer"},"-B":{"type":"integer"},`+
			`"head_limit":{"type":"integer"},"offset":{"type":"integer"},"multiline":{"type":"boolean"}`),
	}, {
		Name: toolBash, Destructive: true, OpenWorld: true,
		Description: "Run a bash command in the workspace, in a jail. Each call is a new shell with no stdin. " +
			"Paths outside the workspace and hidden files such as .env are shut unless asked for. " +
			"The network is HTTP(S) to approved hosts.",
		Schema: schema(`"command"`, `"command":{"type":"string"},`+
			`"timeout":{"type":"number","description":"Seconds, default 120"},`+
			`"background":{"type":"boolean","description":"Return at once with a job id, for servers and watchers"},`+
			`"read_paths":{"type":"array","items":{"type":"string"},"description":"Outside or hidden paths to ask to read"},`+
			`"write_paths":{"type":"array","items":{"type":"string"},"description":"Outside or protected paths to ask to change"}`),
	}, {
		Name:        toolJob,
		Description: "Get a background job's new output and state, or stop it. With no id, list the jobs.",
		Schema: schema("", `"id":{"type":"integer"},`+
			`"wait":{"type":"number","description":"Seconds to wait for it to end"},`+
			`"stop":{"type":"boolean"}`),
	}, {
		Name: toolWebFetch, ReadOnly: true, OpenWorld: true,
		Description: "Fetch a web page as Markdown.",
		Schema:      schema(`"url"`, `"url":{"type":"string"}`),
	}, {
		Name: toolWebSearch, ReadOnly: true, OpenWorld: true,
		Description: "Search the web.",
		Schema:      schema(`"query"`, `"query":{"type":"string"}`),
	}}
}
