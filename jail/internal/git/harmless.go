package git

import (
	"slices"
	"strings"
)

// harmlessKeys lists, for each section, the keys that neither run a program nor
// redirect git or its credentials. "*" stands for every key. A key that is not
// here is refused, since git and its add-ons keep gaining ones that run things.
var harmlessKeys = []struct{ section, keys string }{
	{"add", "ignoreerrors"},
	{"advice", "*"},
	{"apply", "whitespace ignorewhitespace"},
	{"author", "name email"},
	{"blame", "date showemail ignorerevsfile markignoredlines markunblamablelines"},
	{"branch", "merge rebase description sort autosetupmerge autosetuprebase vscode-merge-base"},
	{"checkout", "defaultremote guess workers"},
	{"color", "*"},
	{"column", "*"},
	{"commit", "gpgsign verbose cleanup status"},
	{"committer", "name email"},
	{"core", `repositoryformatversion filemode bare logallrefupdates symlinks ignorecase precomposeunicode autocrlf
		safecrlf eol quotepath abbrev whitespace commentchar compression longpaths untrackedcache preloadindex
		sparsecheckout sparsecheckoutcone commitgraph multipackindex trustctime checkstat fsync fsyncmethod bigfilethreshold`},
	{"diff", "algorithm renames renamelimit context colormoved mnemonicprefix noprefix indentheuristic submodule ignoresubmodules"},
	{"extensions", "objectformat refstorage worktreeconfig relativeworktrees"},
	{"feature", "manyfiles"},
	{"fetch", "prune prunetags parallel writecommitgraph recursesubmodules"},
	{"gc", "auto autodetach autopacklimit pruneexpire reflogexpire reflogexpireunreachable"},
	{"gpg", "format"},
	{"grep", "linenumber patterntype"},
	{"http", "postbuffer version lowspeedlimit lowspeedtime"},
	{"i18n", "commitencoding logoutputencoding"},
	{"index", "version sparse threads"},
	{"init", "defaultbranch"},
	{"lfs", "repositoryformatversion"},
	{"log", "date decorate follow abbrevcommit"},
	{"maintenance", "auto"},
	{"merge", "ff conflictstyle log renames renamelimit stat autostash"},
	{"pack", "threads window windowmemory depth packsizelimit compression"},
	{"pull", "rebase ff"},
	{"push", "default autosetupremote followtags"},
	{"rebase", "autostash autosquash updaterefs stat missingcommitscheck abbreviatecommands"},
	{"receive", "denycurrentbranch denynonfastforwards denydeletes"},
	{"remote", "fetch push tagopt prune mirror promisor partialclonefilter skipdefaultupdate followremotehead gh-resolved"},
	{"rerere", "enabled autoupdate"},
	{"status", "short branch showuntrackedfiles submodulesummary relativepaths"},
	{"submodule", "active branch ignore shallow recurse fetchrecursesubmodules"},
	{"tag", "gpgsign sort"},
	{"uploadpack", "allowfilter allowanysha1inwant"},
	{"user", "name email useconfigonly signingkey"},
}

// Harmless reports whether a jailed command may add the setting.
func Harmless(s Setting) bool {
	switch s.Section + "." + s.Key {
	case "remote.url", "remote.pushurl", "submodule.url", "remote.pushdefault", "branch.remote", "branch.pushremote":
		return plainURL(s.Value)
	case "submodule.update":
		return isOneOf(s.Value, "checkout rebase merge none")
	case "core.fsmonitor":
		return s.Value == "false"
	}
	if s.Section == "alias" {
		return plainAlias(s.Value)
	}
	// A remote's name is taken for its URL where it has none.
	if s.Section == "remote" && !plainURL(s.Subsection) {
		return false
	}
	for _, row := range harmlessKeys {
		if row.section == s.Section {
			return row.keys == "*" || isOneOf(s.Key, row.keys)
		}
	}
	return false
}

// plainAlias reports whether the alias only abbreviates an everyday command. Other
// commands and options can run a program or write a file, even with no "!".
func plainAlias(alias string) bool {
	words := strings.Fields(alias)
	return len(words) > 0 && isOneOf(words[0], "add branch checkout commit diff log restore show status switch") &&
		!slices.ContainsFunc(words[1:], func(word string) bool {
			return !isOneOf(word, "-1 -a -b -s -sb -v --all --amend --cached --decorate --graph --no-edit --oneline --short --staged --stat HEAD")
		})
}

// plainURL reports whether git reaches the URL without a remote helper, which
// is a program that the URL names, and without taking part of it for an option.
func plainURL(url string) bool {
	scheme, rest, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		rest = url
	} else if !isOneOf(scheme, "https http ssh git file git+ssh") {
		return false
	}
	helper, _, hasHelper := strings.Cut(url, "::")
	if hasHelper && !strings.Contains(helper, "[") { // an IPv6 address has "::" too
		return false
	}
	return !strings.HasPrefix(rest, "-") && !strings.Contains(rest, "@-") && !strings.ContainsAny(rest, "\n\r`$;|&")
}

func isOneOf(word, words string) bool { return slices.Contains(strings.Fields(words), word) }
