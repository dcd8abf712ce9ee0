package toolchain

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"marex/jail/internal/nolink"
)

// installParts are the names beside a bin folder that belong to its programs.
// Whatever else is there stays shut: the folder may be any project.
var installParts = []string{
	"bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg",
	"*-linux-gnu*", "*-linux-musl*", "*-eabi", "*-elf", "*-mingw32",
}

// A layout is a kind of install, known by the names at its top.
type layout struct {
	marks []string
	// parts lists further names to open; nil means the whole folder.
	parts []string
	// variable, if any, tells the tool where the install is, now that HOME is elsewhere.
	variable string
}

var layouts = []layout{
	{marks: []string{"VERSION", "src", "pkg", "api"}},                                                    // Go
	{marks: []string{"VERSION", "src", "pkg", "go.env"}},                                                 // Go, as a module
	{marks: []string{"conda-meta"}},                                                                      // conda
	{marks: []string{"release", "lib", "conf"}},                                                          // a JDK
	{marks: []string{"release", "lib", "jre"}},                                                           // JDK 8
	{marks: []string{"boot", "conf", "lib"}, parts: []string{"boot", "conf"}},                            // Maven
	{marks: []string{"Cellar"}, parts: []string{"Cellar", "opt", "etc"}},                                 // Homebrew
	{marks: []string{"gems", "specifications"}, parts: []string{"gems", "specifications", "extensions"}}, // RubyGems
	{marks: []string{"tools", "layout.v*"}, parts: []string{"tools", "layout.v*"}, variable: "VOLTA_HOME"},
	{marks: []string{"toolchains", "settings.toml"}, parts: []string{"toolchains", "settings.toml", "update-hashes"}, variable: "RUSTUP_HOME"},
}

// install opens what belongs to the programs of a prefix. It reports whether
// the prefix is self-contained, so that its links need not be followed.
func (s *survey) install(root string) bool {
	if root == s.Home+"/.local" {
		s.open(root + "/lib")
	}
	if s.tooWide(root) || s.isSystem(root) || !s.firstVisit("install", root) {
		return false
	}
	entries := list(root)
	has := func(mark string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return matchesAny(e.Name(), mark) })
	}
	i := slices.IndexFunc(layouts, func(l layout) bool {
		return !slices.ContainsFunc(l.marks, func(mark string) bool { return !has(mark) })
	})
	if i < 0 {
		s.openParts(root, entries, installParts)
		return false
	}
	if layouts[i].parts == nil {
		s.open(root)
		s.shutCredentials(root, entries)
		return true
	}
	s.openParts(root, entries, slices.Concat(installParts, layouts[i].parts))
	if variable := layouts[i].variable; variable != "" {
		s.env[variable] = root
	}
	s.shutIfSecret(root + "/conf/settings.xml")
	s.shutIfSecret(root + "/etc/npmrc")
	return true
}

func (s *survey) openParts(root string, entries []fs.DirEntry, parts []string) {
	for _, entry := range entries {
		if matchesAny(entry.Name(), parts...) {
			s.open(nolink.Join(root, entry.Name()))
		}
	}
}

// openWhole opens a folder but for the credentials at its top.
func (s *survey) openWhole(dir string) {
	if path, ok := s.open(dir); ok && s.firstVisit("whole", path) {
		s.shutCredentials(path, list(path))
	}
}

// manager opens a version manager in the style of pyenv, rbenv, asdf and mise, given the folder above its shims.
func (s *survey) manager(root string) {
	if s.tooWide(root) {
		return
	}
	name := strings.TrimPrefix(filepath.Base(root), ".")
	if !s.isSystem(root) {
		s.openParts(root, list(root), []string{"bin", "lib", "libexec", "plugins", "versions", "version", "installs", "defaults", "*env.d"})
	}
	for _, version := range list(root + "/versions") {
		s.shutIfSecret(root + "/versions/" + version.Name() + "/pip.conf")
		s.shutIfSecret(root + "/versions/" + version.Name() + "/etc/npmrc")
	}
	switch name {
	case "pyenv":
		s.env["PYENV_ROOT"] = root
		s.versionFiles(".python-version")
	case "rbenv", "nodenv", "goenv", "jenv", "plenv":
		s.env[strings.ToUpper(name)+"_ROOT"] = root
		s.versionFiles(".ruby-version", ".node-version", ".go-version", ".java-version", ".perl-version")
	case "asdf", "mise":
		s.env[strings.ToUpper(name)+"_DATA_DIR"] = root
		s.versionFiles(".tool-versions")
		s.share(s.Home+"/.tool-versions", ".tool-versions")
		if config := s.configHome() + "/mise/config.toml"; name == "mise" && !strings.Contains(s.read(config), "[env") {
			s.share(config, ".config/mise/config.toml")
		}
	}
}

// versionFiles opens the files above the workspace in which a manager looks for the version to run.
func (s *survey) versionFiles(names ...string) {
	for dir := filepath.Dir(s.Workspace); dir != "/"; dir = filepath.Dir(dir) {
		for _, name := range names {
			// Such a folder may be another workspace, or shared like /tmp, so a link there counts for nothing.
			if path := dir + "/" + name; s.lookUp(path).path == path && s.lookUp(path).isFile() {
				s.open(path)
			}
		}
	}
}

// share shows one of the user's config files in the private home too, unless it holds a secret.
func (s *survey) share(path, name string) {
	if !s.lookUp(path).isFile() || holdsSecret(s.read(path)) {
		return
	}
	if _, ok := s.open(path); ok {
		s.link(name, path)
	}
}

// store reports whether the path is in a store like Nix's, and opens the store:
// its packages refer to each other by absolute paths.
func (s *survey) store(path string) bool {
	above, inside, found := strings.Cut(path, "/store/")
	hash, _, named := strings.Cut(strings.SplitN(inside, "/", 2)[0], "-")
	const shortestHash = 16
	if !found || !named || len(hash) < shortestHash && !matchesAny(filepath.Base(above), "*nix*", "gnu") {
		return false
	}
	_, ok := s.open(above + "/store")
	return ok
}
