package git

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// CheckEdit says why a jailed command may not change a config from the old settings to the new.
// Harmless settings are free, and so are routing ones if mayRoute is set. The others can be neither
// added nor removed, since removing one (core.hooksPath, an include) also changes what git does.
// It leaves core.worktree, and where a remote's path leads, to the caller.
func CheckEdit(old, updated []Setting, mayRoute bool) error {
	locked := func(s Setting) bool {
		class := Classify(s)
		return s.Name() != "core.worktree" && (class == Unlisted || class == Routing && !mayRoute)
	}
	before, after := withoutMovedBranches(old, updated)
	was, is := valuesOf(before, locked), valuesOf(after, locked)
	for _, s := range slices.Concat(after, before) {
		if !locked(s) || slices.Equal(was[s.Name()], is[s.Name()]) {
			continue
		}
		name, _ := scrub(s.Name())
		if Classify(s) == Routing {
			return fmt.Errorf("%s decides where a plain push or fetch goes, or what it sends", name)
		}
		return fmt.Errorf("%s is not a setting that is known to be harmless", name)
	}
	// Without it git would ignore config.worktree, and so all the settings in that.
	isSwitch := func(s Setting) bool { return s.Name() == "extensions.worktreeconfig" }
	if had := valuesOf(old, isSwitch); len(had) > 0 && !maps.EqualFunc(had, valuesOf(updated, isSwitch), slices.Equal) {
		return errors.New("extensions.worktreeConfig decides whether git obeys config.worktree")
	}
	// git takes the name of a remote that has no URL for a path in the worktree.
	dangling := danglingRemotes(updated)
	for name := range danglingRemotes(old) {
		delete(dangling, name)
	}
	if len(dangling) > 0 {
		name, _ := scrub(slices.Min(slices.Collect(maps.Keys(dangling))))
		return errors.New(name + " does not name one of the repository's remotes")
	}
	return nil
}

// valuesOf groups the chosen settings by name, because some programs reorder a config's sections.
func valuesOf(settings []Setting, chosen func(Setting) bool) map[string][]string {
	values := map[string][]string{}
	for _, s := range settings {
		if chosen(s) {
			values[s.Name()] = append(values[s.Name()], s.Value)
		}
	}
	for name := range values {
		if strings.HasPrefix(name, "include") { // a withheld include is put back ahead of the others
			slices.Sort(values[name])
		}
	}
	return values
}

// withoutMovedBranches leaves out what "git branch -d" and "git branch -m" change: a branch's
// section that has gone whole, and the same settings in a section that is new. A routing setting may move, but not go.
func withoutMovedBranches(old, updated []Setting) (before, after []Setting) {
	branches := func(settings []Setting) map[string]bool {
		names := map[string]bool{"": true}
		for _, s := range settings {
			names[s.Subsection] = names[s.Subsection] || s.Section == "branch"
		}
		return names
	}
	had, has, gone := branches(old), branches(updated), map[[2]string]bool{}
	arrived := map[[2]string]bool{}
	for _, s := range updated {
		if s.Section == "branch" && !had[s.Subsection] {
			arrived[[2]string{s.Key, s.Value}] = true
		}
	}
	for _, s := range old {
		if s.Section == "branch" && !has[s.Subsection] && (Classify(s) != Routing || arrived[[2]string{s.Key, s.Value}]) {
			gone[[2]string{s.Key, s.Value}] = true
		} else {
			before = append(before, s)
		}
	}
	return before, slices.DeleteFunc(slices.Clone(updated), func(s Setting) bool {
		return s.Section == "branch" && !had[s.Subsection] && gone[[2]string{s.Key, s.Value}]
	})
}

// danglingRemotes returns the settings, as name=value, that use a remote for which the config has no URL.
func danglingRemotes(settings []Setting) map[string]bool {
	remotes, dangling := map[string]bool{".": true}, map[string]bool{}
	for _, s := range settings {
		if s.Section == "remote" && s.Key == "url" {
			remotes[s.Subsection] = true
		}
	}
	for _, s := range settings {
		if namesRemote(s) && !remotes[s.Value] || s.Section == "remote" && s.Subsection != "" && !remotes[s.Subsection] {
			dangling[s.Name()+"="+s.Value] = true
		}
	}
	return dangling
}

func namesRemote(s Setting) bool {
	return isOneOf(s.Section+"."+s.Key, "branch.remote branch.pushremote remote.pushdefault")
}

// HasRemote reports whether a plain push or fetch may have somewhere to go, by these settings or by a file that they include.
func HasRemote(settings []Setting) bool {
	return slices.ContainsFunc(settings, func(s Setting) bool {
		return s.IsRemoteURL() || s.IsInclude() || namesRemote(s) && s.Value != "."
	})
}

// IsRemoteURL reports whether the setting's value is where a remote is.
func (s Setting) IsRemoteURL() bool {
	return s.Section == "remote" && (s.Key == "url" || s.Key == "pushurl")
}

// IsInclude reports whether the setting's value is the path of another config file.
func (s Setting) IsInclude() bool {
	return s.Key == "path" && (s.Section == "include" || s.Section == "includeif")
}

// LocalPath returns the path that a setting gives a remote on this machine, if it does.
func (s Setting) LocalPath() (string, bool) {
	if path, ok := strings.CutPrefix(s.Value, "file://"); ok {
		return path, s.IsRemoteURL()
	}
	host, _, colon := strings.Cut(s.Value, ":")
	return s.Value, s.IsRemoteURL() && (!colon || strings.Contains(host, "/"))
}

// SSHPath returns the account and the path of a remote that git reaches over ssh. A path that starts with no "/" starts at a home.
// The path is ".." where it could lead anywhere.
func (s Setting) SSHPath() (account, path string, ok bool) {
	scheme, rest, isURL := strings.Cut(s.Value, "://")
	if _, local := s.LocalPath(); local || !s.IsRemoteURL() || isURL && !strings.HasSuffix(scheme, "ssh") {
		return "", "", false
	}
	separator := "/"
	if !isURL {
		rest, separator = s.Value, ":"
	} else if rest = strings.ReplaceAll(rest, "%20", " "); rest == "" || strings.Contains(rest, "%") { // git would decode it, perhaps to ".."
		return "", "..", true
	}
	account, _, _ = strings.Cut(rest, "@")
	if start := strings.Index(rest, "@[") + 1; strings.HasPrefix(rest[start:], "[") { // a port or an IPv6 address
		rest = rest[start+strings.Index(rest[start:], "]")+1:]
	}
	if _, path, _ = strings.Cut(rest, separator); isURL {
		path = "/" + path
	}
	if strings.HasPrefix(strings.TrimPrefix(path, "/"), "~") {
		home, below, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
		if path = "./" + below; home != "~" && account != "git" { // another user's home may be any folder, even /
			path = ".."
		}
	}
	return account, path, true
}

// Rewrite replaces the value of each setting with what change returns for it. It removes a setting that becomes empty.
func Rewrite(text string, change func(Setting) string) string {
	entries, _, _ := parse(text) // what follows an error is kept as it is
	for _, e := range slices.Backward(entries) {
		value, line := change(e.Setting), "\n"
		if value == e.Value {
			continue
		}
		if value != "" {
			line = e.Key + ` = "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value) + "\"\n"
		}
		text = text[:e.text.start] + line + text[e.text.end:]
	}
	return text
}
