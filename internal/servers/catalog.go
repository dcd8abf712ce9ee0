package servers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"marex/risk"
	"marex/runner"
)

// SearchTool finds the tools that a request has no room for.
const SearchTool = "ToolSearch"

// The room in a request for servers' tools.
const (
	// MaxListedBytes and MaxListedTools bound the tools that are always listed.
	MaxListedBytes = 24 << 10
	MaxListedTools = 48
	// maxLoadedBytes and maxLoadedTools bound those that searches have added. The oldest make room.
	maxLoadedBytes = 24 << 10
	maxLoadedTools = 16
	// maxIndexBytes bounds the names of the rest.
	maxIndexBytes = 4 << 10
	maxMatches    = 5
)

// deferred returns the servers whose tools are not listed. The smallest get the room first. mu is held.
func (p *Pool) deferred() (deferred []*server) {
	sizes := map[*server]int{}
	all := p.sorted()
	for _, s := range all {
		for _, t := range s.tools {
			sizes[s] += t.size()
		}
	}
	slices.SortStableFunc(all, func(a, b *server) int { return cmp.Compare(sizes[a], sizes[b]) })
	size, count := 0, 0
	for _, s := range all {
		if size+sizes[s] > MaxListedBytes || count+len(s.tools) > MaxListedTools {
			deferred = append(deferred, s)
		} else {
			size, count = size+sizes[s], count+len(s.tools)
		}
	}
	return deferred
}

// Specs returns the tools for the next request. It is part of [runner.Source].
func (p *Pool) Specs() (specs []runner.Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	deferred, unlisted := p.deferred(), map[string]tool{}
	var index []string
	for _, s := range p.sorted() {
		isDeferred := slices.Contains(deferred, s)
		for _, t := range s.tools {
			if isDeferred {
				unlisted[t.Name] = t
			} else {
				specs = append(specs, t.Spec)
			}
		}
		if isDeferred {
			index = append(index, s.spec.Name+": "+listNames(s.tools, maxIndexBytes/len(deferred)))
		} else if s.state == Starting {
			index = append(index, s.spec.Name+": still starting; a search waits for it")
		}
	}
	if len(index) > 0 {
		specs = append(specs, runner.Spec{
			Name: SearchTool, ReadOnly: true,
			Description: "Find tools of MCP servers that are not in your list, and add them to it. Give a tool's name, or a few words.\n" + strings.Join(index, "\n"),
			Schema:      json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`),
		})
	}
	size, first := 0, len(specs)
	for _, name := range slices.Backward(p.loaded) {
		if t, ok := unlisted[name]; ok && size+t.size() <= maxLoadedBytes {
			specs, size = slices.Insert(specs, first, t.Spec), size+t.size()
		}
	}
	return specs
}

// listNames lists one server's tools, without the prefix that they share, in about limit bytes.
func listNames(tools []tool, limit int) string {
	var names []string
	for i, t := range tools {
		name := strings.SplitN(t.Name, separator, 3)[2]
		if limit -= len(name) + len(", "); limit < 0 {
			names = append(names, fmt.Sprintf("and %d more", len(tools)-i))
			break
		}
		names = append(names, name)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// Find returns the tool with that name. It is part of [runner.Source]. Any name with a server's prefix is found, since
// the rating does not depend on the tool, and a server that is still starting has not said which it has.
func (p *Pool) Find(name string) (runner.Tool, bool) {
	if name == SearchTool && len(p.all()) > 0 {
		return runner.Tool{Spec: runner.Spec{Name: name}, Prepare: p.prepareSearch}, true
	}
	if !strings.HasPrefix(name, "mcp"+separator) {
		return runner.Tool{}, false
	}
	p.Update()
	for _, s := range p.all() {
		if strings.HasPrefix(name, s.spec.Name+separator) {
			return runner.Tool{Spec: runner.Spec{Name: name}, Prepare: func(r *runner.Runner, args json.RawMessage) (runner.Action, error) {
				var shown bytes.Buffer
				if err := json.Indent(&shown, bytes.TrimSpace(args), "", "  "); err != nil {
					return runner.Action{}, err
				} else if shown.Bytes()[0] != '{' {
					return runner.Action{}, errors.New("the arguments must be a JSON object")
				}
				return r.ServerAction(s.spec, shown.String(), func(x *runner.Execution) runner.Output { return s.call(x, name, args) })
			}}, true
		}
	}
	return runner.Tool{}, false
}

func (p *Pool) prepareSearch(_ *runner.Runner, encoded json.RawMessage) (runner.Action, error) {
	var args struct {
		Query string `json:"query"`
	}
	err := json.Unmarshal(encoded, &args)
	return runner.Action{
		Rating:  risk.Assessment{Level: risk.Low, Reasons: []risk.Reason{{Level: risk.Low, Text: "searches the list of tools"}}},
		Subject: args.Query,
		Run: func(x *runner.Execution) runner.Output {
			var lines []string
			for _, s := range p.all() {
				if err := s.awaitTools(x.Context()); err != nil {
					lines = append(lines, err.Error())
				}
			}
			return runner.Output{Text: strings.Join(append(p.search(args.Query), lines...), "\n")}
		},
	}, err
}

// search loads the tools that match best, and describes them.
func (p *Pool) search(query string) []string {
	const maxWords = 32
	words := strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return r == ' ' || r == ',' || r == ':' })
	type match struct {
		tool
		score int
	}
	var matches []match
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sorted() {
		for _, t := range s.tools {
			name, description, score := strings.ToLower(t.Name), strings.ToLower(t.Description), 0
			for _, word := range words[:min(len(words), maxWords)] {
				switch {
				case name == word, strings.HasSuffix(name, separator+word):
					score += 100
				case strings.Contains(name, word):
					score += 3
				case strings.Contains(description, word):
					score++
				}
			}
			if score > 0 {
				matches = append(matches, match{t, score})
			}
		}
	}
	if len(matches) == 0 {
		return []string{"No tool matches. Try other words, or a server's name."}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return b.score - a.score })
	best := matches[:min(len(matches), maxMatches)]
	lines := []string{fmt.Sprintf("These %d of %d matches can now be called:", len(best), len(matches))}
	for _, m := range best {
		summary, _, _ := strings.Cut(m.Description, "\n")
		lines = append(lines, m.Name+": "+clip(summary, 200))
	}
	for _, m := range slices.Backward(best) {
		p.loaded = append(slices.DeleteFunc(p.loaded, func(name string) bool { return name == m.Name }), m.Name)
	}
	p.loaded = p.loaded[max(0, len(p.loaded)-maxLoadedTools):]
	return lines
}
