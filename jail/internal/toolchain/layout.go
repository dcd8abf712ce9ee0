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
const installParts = "bin sbin lib lib32 lib64 libexec include share pyvenv.cfg *-linux-gnu* *-linux-musl* *-eabi *-elf *-mingw32"

// A layout is a kind of install, known by the names at its top.
type layout struct {
	marks string
	// parts lists further names to open. Without any, the whole folder is opened.
	parts string
	// variable, if any, tells the tool where the install is, now that HOME is elsewhere.
	variable string
	// These list globs that stay shut: always, if they seem to hold a secret, and if they hold a URL with a login.
	shut, configs, urlLogs string
	// blank lists globs that read as blank if they are shut.
	blank string
}

// A manager is a version manager in the style of pyenv, known by the name of the folder above its shims.
type manager struct {
	names string
	// suffix, after the name in capitals, gives the variable that tells it where that folder is.
	suffix string
	// versionFiles are the files in which it looks for the version to run.
	versionFiles string
	setUp        func(*survey)
}

// openInstalls opens the installs at the locations.
func (s *survey) openInstalls(locations string) {
	for location := range strings.FieldsSeq(locations) {
		location, each := strings.CutSuffix(location, "/*")
		dir := s.location(location)
		if root := s.lookUp(dir); !root.trusted() || !root.isDir() {
			continue
		}
		names := []string{"."}
		if each {
			names = s.glob(dir, "*")
		}
		for _, name := range names {
			if root := s.lookUp(dir + "/" + name); root.trusted() && root.isDir() {
				s.install(root.path)
				s.open(filepath.Join(dir, name, "bin"))
			}
		}
	}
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
	l := s.layoutOf(root)
	switch {
	case l == nil:
		s.openParts(root, installParts)
		return false
	case l.parts == "":
		s.openWhole(root)
	default:
		s.openParts(root, installParts+" "+l.parts)
	}
	if l.variable != "" {
		s.env[l.variable] = root
	}
	for _, name := range s.glob(root, l.shut) {
		s.shut(root + "/" + name)
	}
	for _, name := range s.glob(root, l.configs) {
		s.shutIfSecret(root + "/" + name)
	}
	for _, name := range s.glob(root, l.urlLogs) {
		s.shutIfHolds(root+"/"+name, holdsLogin)
	}
	for _, name := range s.glob(root, l.blank) {
		s.blank(root + "/" + name)
	}
	return true
}

// layoutOf returns the first layout whose marks the folder has, or nil.
func (s *survey) layoutOf(root string) *layout {
	lacks := func(mark string) bool {
		return !slices.ContainsFunc(s.list(root), func(e fs.DirEntry) bool { return matchesAny(e.Name(), mark) })
	}
	for i := range s.table {
		for j, l := range s.table[i].layouts {
			if !slices.ContainsFunc(strings.Fields(l.marks), lacks) {
				return &s.table[i].layouts[j]
			}
		}
	}
	return nil
}

func (s *survey) openParts(root, parts string) {
	patterns := strings.Fields(parts)
	for _, entry := range s.list(root) {
		if matchesAny(entry.Name(), patterns...) {
			s.open(nolink.Join(root, entry.Name()))
		}
	}
}

// openWhole opens a folder but for the credentials at its top.
func (s *survey) openWhole(dir string) {
	if path, ok := s.open(dir); ok && s.firstVisit("whole", path) {
		s.shutCredentials(path, s.list(path))
	}
}

// manager opens a version manager, given the folder above its shims.
func (s *survey) manager(root string) {
	if s.tooWide(root) {
		return
	}
	if !s.isSystem(root) {
		s.openParts(root, "bin lib libexec plugins versions version installs defaults *env.d")
	}
	for _, config := range s.glob(root, "versions/*/pip.conf versions/*/etc/npmrc") {
		s.shutIfSecret(root + "/" + config)
	}
	name := strings.TrimPrefix(filepath.Base(root), ".")
	for i := range s.table {
		if m := s.table[i].manager; matchesList(name, m.names) {
			s.env[strings.ToUpper(name)+m.suffix] = root
			s.versionFiles(strings.Fields(m.versionFiles))
			if m.setUp != nil {
				m.setUp(s)
			}
		}
	}
}

// toolVersions carries over the versions that asdf and mise use by default. mise's [env] table can hold any secret.
func (s *survey) toolVersions() {
	s.share(s.Home+"/.tool-versions", ".tool-versions")
	if config := s.configHome() + "/mise/config.toml"; !strings.Contains(s.read(config), "[env") {
		s.share(config, ".config/mise/config.toml")
	}
}

// versionFiles opens the files above the workspace in which a manager looks for the version to run.
func (s *survey) versionFiles(names []string) {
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
