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
	}}
}
