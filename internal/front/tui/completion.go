package tui

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"marex/runner"
)

const suggestionRows = 8

// completion is the list under the composer: slash commands as they are typed, or files after Tab.
type completion struct {
	suggestions []item
	selected    int
	// query is the @word that the suggestions were found for, and empty if they are commands.
	query string
}

// pressInCompletion applies a key that works the list, and reports whether that is all the key does.
func (u *ui) pressInCompletion(key string) bool {
	c := &u.composer
	if len(c.suggestions) == 0 {
		if word := c.field.Word(); key == "tab" && strings.HasPrefix(word, "@") {
			u.findFiles(word)
			return true
		}
		return false
	}
	switch key {
	case "up", "shift+tab":
		c.selected = around(c.selected-1, len(c.suggestions))
	case "down":
		c.selected = around(c.selected+1, len(c.suggestions))
	case "esc":
		c.suggestions = nil
	case "tab", "enter":
		c.suggestions[c.selected].choose()
		c.suggestions = nil
		return key == "tab" || c.query != "" // Enter goes on to run a command.
	default:
		return false
	}
	return true
}

// suggest brings the list up to date after the draft has changed.
func (u *ui) suggest() {
	c := &u.composer
	word := c.field.Word()
	if strings.HasPrefix(word, "@") {
		if c.query == "" || !strings.HasPrefix(word, c.query) {
			c.suggestions = nil
		}
		c.suggestions = slices.DeleteFunc(c.suggestions, func(it item) bool { return !strings.Contains(it.label, word[1:]) })
		c.selected, c.query = 0, word
		if len(c.suggestions) == 0 {
			u.status.hint = "Tab lists the files that match."
		}
		return
	}
	c.completion = completion{}
	for _, command := range append(commands(), u.skillCommands()...) {
		if !c.field.Empty() && command.about != "" && c.field.IsPrefixOf(command.name) {
			c.suggestions = append(c.suggestions, item{label: command.name, detail: command.about, choose: func() { c.field.Set(command.name) }})
		}
	}
}

// findFiles completes an @word, or lists what it could be.
func (u *ui) findFiles(word string) {
	u.spawn(func() {
		names := matchingFiles(u.ctx, u.session.Runner, word[1:])
		u.post(func() {
			c := &u.composer
			if c.field.Word() != word {
				return
			}
			c.completion = completion{query: word}
			for _, name := range names {
				c.suggestions = append(c.suggestions, item{label: name, choose: func() { c.field.ReplaceWord(mention(name)) }})
			}
			switch len(names) {
			case 0:
				u.status.hint = "No file matches."
			case 1:
				u.pressInCompletion("tab")
			}
		})
	})
}

func mention(name string) string {
	if strings.ContainsAny(name, " \t") {
		return `@"` + name + `" `
	}
	return "@" + name + " "
}

// matchingFiles returns the workspace's files with part in their path, the likeliest first.
// It asks the Glob tool, which is jailed and never prompts.
func matchingFiles(ctx context.Context, r *runner.Runner, part string) []string {
	var literal strings.Builder
	for _, char := range part {
		if strings.ContainsRune(`*?[]{},\`, char) {
			literal.WriteByte('\\')
		}
		literal.WriteRune(char)
	}
	pattern := "**/*"
	if part != "" {
		pattern = fmt.Sprintf("{**/*%[1]s*,**/*%[1]s*/**/*}", &literal)
	}
	args, _ := json.Marshal(struct { // A string always encodes.
		Pattern string `json:"pattern"`
	}{pattern})
	result := r.Call(ctx, runner.Call{ID: "complete", Name: "Glob", Args: args, Origin: runner.FromMarex}, nil)
	list, isList := strings.CutSuffix(result.Content, "\n") // A message has no line end.
	if result.IsError() || !isList {
		return nil
	}
	names := slices.DeleteFunc(strings.Split(list, "\n"), func(line string) bool { return strings.HasPrefix(line, "[Stopped ") })
	rank := func(name string) int {
		if strings.HasPrefix(name, part) || strings.HasPrefix(path.Base(name), part) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(names, func(a, b string) int {
		return cmp.Or(rank(a)-rank(b), strings.Count(a, "/")-strings.Count(b, "/"))
	})
	return names
}

func (c *completion) drawSuggestions(width, height int) []string {
	if len(c.suggestions) == 0 {
		return nil
	}
	return drawList(c.suggestions, c.selected, width, min(height, suggestionRows))
}
