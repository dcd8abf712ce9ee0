package audit

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"marex/runner"
)

// maxArguments is the most arguments that are shown one by one.
const maxArguments = 100

// Fact is one labelled detail of a call. Commands and the dashboard show the same ones, and a search reads them.
type Fact struct{ Label, Text string }

// facts is a list that leaves out empty texts.
type facts []Fact

func (f *facts) add(label, text string) {
	if text != "" {
		*f = append(*f, Fact{label, text})
	}
}

// Details returns all that is known of the call but its arguments, with what matters most first.
func (c *Entry) Details() []Fact {
	decision := c.Verdict()
	if c.Permission != "" {
		decision += ", at permission level " + string(c.Permission)
	}
	list := facts(slices.Concat([]Fact{{"decision", decision}}, c.Effects(math.MaxInt), c.Grounds()))
	if c.Outcome != nil {
		list.add("took", Duration(c.Outcome.Duration))
	}
	list.add("record", fmt.Sprintf("%d, origin %s", c.Seq, c.Origin))
	return list
}

// Grounds returns why the call was rated and confined as it was, and the routine probes that it made.
func (c *Entry) Grounds() []Fact {
	var list facts
	for _, reason := range c.Reasons {
		list.add("reason", reason.String())
	}
	if p := c.Policy; p != nil {
		parts := []string{string(c.Mode) + " mode", "workspace read-only"}
		if p.WriteWorkspace {
			parts[1] = "workspace writable"
		}
		add := func(label string, items []string) {
			if len(items) > 0 {
				parts = append(parts, label+" "+strings.Join(items, ", "))
			}
		}
		add("reads", slices.Concat(p.Read, p.RevealRead))
		add("writes", slices.Concat(p.Write, p.RevealWrite))
		add("gets", p.Env)
		for _, port := range p.HostPorts {
			parts = append(parts, fmt.Sprintf("host port %d", port))
		}
		if p.Egress {
			parts = append(parts, "may ask for hosts")
		}
		list.add("jail", strings.Join(parts, "; "))
	}
	for _, probe := range c.Probes {
		list.add("probe", probe.String())
	}
	return list
}

// Effects returns what was asked, refused, contacted and changed, with at most so many changed paths.
func (c *Entry) Effects(paths int) []Fact {
	var list facts
	out := c.outcome()
	for _, a := range c.Requests() {
		list.add("approval", fmt.Sprintf("%s %s: %s", a.Kind, a.Subject, a.Ending))
		list.add("feedback", a.Feedback)
		if a.Remembered != nil {
			list.add("remembered", a.Remembered.String())
		}
	}
	list.add("refusal", c.RefusalText())
	for _, denial := range c.Denials {
		list.add("denied", denial.String())
	}
	if more := c.MoreDenials(); more > 0 {
		list.add("left out", fmt.Sprintf("%d more denials, which the record does not name", more))
	}
	for _, use := range out.Credentials {
		list.add("credential", use.Name+": "+RequestText(use))
	}
	for _, push := range out.Pushes {
		list.add("pushed", fmt.Sprintf("%s %s: %s %s", push.Remote, push.Ref, PushKind(push), PushRange(push)))
	}
	for _, host := range out.Hosts {
		if host.Allowed {
			list.add("contacted", host.Host)
		}
	}
	if ch := out.Changes; ch.Created+ch.Modified+ch.Deleted > 0 {
		list.add("changed", fmt.Sprintf("%d created, %d modified, %d deleted", ch.Created, ch.Modified, ch.Deleted))
	}
	files, unlisted := c.Files()
	for _, file := range files[:min(len(files), paths)] {
		list.add(string(file.Change), file.Path)
	}
	if len(files) > paths {
		list.add("left out", fmt.Sprintf("%d more paths, which -v lists", len(files)-paths))
	}
	if unlisted > 0 {
		list.add("left out", fmt.Sprintf("%d more paths, which the record does not name", unlisted))
	}
	if out.Error != c.RefusalText() {
		list.add("error", out.Error)
	}
	return list
}

// RequestText says where a credential was sent, and how often.
func RequestText(use runner.CredentialUse) string {
	text := strings.TrimSpace(use.Method + " " + use.Host + use.Path)
	if use.Count > 1 {
		text += fmt.Sprintf(" (%d times)", use.Count)
	}
	return text
}

// PushKind says what a push did to its ref.
func PushKind(push runner.Push) string {
	switch {
	case push.Deleted:
		return "deleted"
	case push.Forced:
		return "forced"
	case strings.Trim(push.Old, "0") == "":
		return "created"
	}
	return "updated"
}

// PushRange returns the ref's old and new ids, shortened, or the only one that it has.
func PushRange(push runner.Push) string {
	var ids []string
	for _, id := range [...]string{push.Old, push.New} {
		if strings.Trim(id, "0") != "" {
			ids = append(ids, id[:min(len(id), 12)])
		}
	}
	return strings.Join(ids, " to ")
}

// Arguments returns each argument by name, with strings as the tool got them.
func (c *Entry) Arguments() []Fact {
	var fields map[string]json.RawMessage
	if json.Unmarshal(c.Args, &fields) != nil || len(fields) > maxArguments {
		return []Fact{{"arguments", string(c.Args)}}
	}
	var list []Fact
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		text := string(fields[name])
		_ = json.Unmarshal(fields[name], &text) // Any other value stays JSON.
		list = append(list, Fact{name, text})
	}
	return list
}

// Change says what happened to a path.
type Change string

// The changes. Older records say only that a path was Changed.
const (
	Created  Change = "created"
	Modified Change = "modified"
	Deleted  Change = "deleted"
	Changed  Change = "changed"
)

// File is a path that was changed. It is relative if it lies in the workspace.
type File struct {
	Path   string `json:"path"`
	Change Change `json:"change"`
}

// Files returns the changed paths that the record names, and counts those that it does not.
func (c *Entry) Files() (files []File, unlisted int) {
	changes := c.outcome().Changes
	for i, path := range changes.Paths {
		files = append(files, File{strings.TrimPrefix(path, c.workspace+"/"), changeAt(&changes, i)})
	}
	return files, max(changes.Created+changes.Modified+changes.Deleted-len(files), 0)
}

func changeAt(changes *runner.Changes, i int) Change {
	if i < len(changes.Kinds) {
		return Change(changes.Kinds[i])
	}
	switch changes.Created + changes.Modified + changes.Deleted {
	case changes.Created:
		return Created
	case changes.Modified:
		return Modified
	case changes.Deleted:
		return Deleted
	}
	return Changed
}

// Clip cuts the middle out of text that is longer than limit bytes, and says how much it left out.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	start, end := strings.ToValidUTF8(text[:limit/2], ""), strings.ToValidUTF8(text[len(text)-limit/2:], "")
	return fmt.Sprintf("%s […%d bytes…] %s", start, len(text)-len(start)-len(end), end)
}

// Duration returns d to about three figures.
func Duration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return d.Round(10 * time.Microsecond).String()
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
