package notes

import (
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail"
)

// IsProbe reports whether ordinary programs try this unasked, and carry on without it. It goes by
// lists of known names, so that a path that may hold a secret, such as ~/.netrc or ../.env, is never one.
func IsProbe(d jail.Denial, workspace string) bool {
	dir, name := filepath.Dir(d.Target), filepath.Base(d.Target)
	within := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return approvals.Within(d.Target, dir) })
	}
	switch {
	case within("/run/nscd", "/var/run/nscd", "/run/userdb", "/run/host/userdb", "/run/systemd/userdb", "/var/lib/sss"): // libc looks a user up
		return !d.Write || d.Rule == jail.RuleSocket
	case d.Rule == jail.RuleProcess: // ps walks /proc
		return !d.Write
	case d.Rule == jail.RuleSealed: // find walks the workspace
		return !d.Write && d.Target == filepath.Join(workspace, ".marex")
	case d.Rule != jail.RuleOutside && d.Rule != jail.RuleReadOnly:
		return false
	case name == "__pycache__", filepath.Base(dir) == "__pycache__": // Python caches what it imports
		return d.Write
	case d.Target == "/dev/tty": // a pager or a prompt looks for a terminal
		return true
	case within("/proc") && name == "coredump_filter", dir == "/tmp" && strings.HasPrefix(name, "hsperfdata_"): // the JVM starts
		return true
	case within("/usr/local/share/.yarn", "/usr/local/share/.cache", "/usr/local/share/.config", "/usr/local/share/.yarnrc"): // Yarn 1's home, for root
		return true
	case d.Write:
		return false
	}
	return within("/proc", "/sys") || approvals.Within(workspace, d.Target) ||
		slices.Contains(userSettings, name) || isProjectFile(fromAncestor(workspace, d.Target))
}

// userSettings are what programs look for in the home directory that /etc/passwd names.
var userSettings = []string{".curlrc", ".wgetrc", ".inputrc", ".bashrc", ".profile", ".bash_profile", ".terminfo"}

// projectFiles are what build tools look for in each directory above the workspace.
var projectFiles = []string{
	".git", ".hg", ".svn", ".jj", ".gitignore", ".ignore", ".rgignore", ".fdignore", ".editorconfig", ".tool-versions",
	"go.mod", "go.work", "Cargo.toml", ".cargo/config", ".cargo/config.toml",
	"rust-toolchain", "rust-toolchain.toml", "rustfmt.toml", ".rustfmt.toml", "clippy.toml", ".clippy.toml",
	"package.json", "node_modules", "tsconfig.json", "jsconfig.json", "pnpm-workspace.yaml", ".nvmrc", ".node-version", ".browserslistrc",
	"pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", ".pytest.ini", "conftest.py", "pyvenv.cfg",
	"ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", "uv.toml", ".python-version",
	"pom.xml", ".mvn", "settings.gradle", "settings.gradle.kts", "Gemfile", ".ruby-version", ".clang-format",
}

func isProjectFile(name string) bool {
	return slices.Contains(projectFiles, name) || strings.HasPrefix(name, "node_modules/.bin/") ||
		slices.ContainsFunc([]string{".eslintrc", ".prettierrc", ".babelrc", ".golangci."},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) && !strings.Contains(name, "/") })
}

// fromAncestor returns the path as seen from the nearest folder that holds both it and the workspace.
func fromAncestor(workspace, path string) string {
	for dir := workspace; dir != "/" && dir != "."; dir = filepath.Dir(dir) {
		if rest, ok := strings.CutPrefix(path, dir+"/"); ok {
			return rest
		}
	}
	return strings.TrimPrefix(path, "/")
}

// searchedUpwards returns the targets that were tried under the same name in several of the folders above
// the workspace. That is how programs look for a project's root, settings or packages, whatever their names.
func searchedUpwards(denials []jail.Denial, workspace string) map[string]bool {
	first, searched := map[string]string{}, map[string]bool{}
	for _, d := range denials {
		if d.Rule != jail.RuleOutside || d.Write {
			continue
		}
		name := fromAncestor(workspace, d.Target)
		if other, ok := first[name]; !ok {
			first[name] = d.Target
		} else if other != d.Target {
			searched[other], searched[d.Target] = true, true
		}
	}
	return searched
}

// routine reports whether programs meet such a denial all the time. It is wider than [IsProbe],
// which decides what the audit log plays down: a note that is left out hides nothing from the user.
func (e Explainer) routine(d jail.Denial) bool {
	dir, name := filepath.Split(d.Target)
	switch {
	case IsProbe(d, e.Workspace):
		return true
	case d.Rule != jail.RuleOutside:
		return d.Rule == jail.RuleSealed && !d.Write
	case slices.ContainsFunc([]string{"/run", "/var/run", "/proc", "/sys", "/dev"}, func(system string) bool { return approvals.Within(d.Target, system) }):
		return true
	}
	isSettings := strings.HasSuffix(name, "rc") && strings.Contains(d.Target, "/.") || strings.HasPrefix(name, ".") && approvals.Within(e.Workspace, filepath.Clean(dir))
	return isSettings && !d.Write
}
