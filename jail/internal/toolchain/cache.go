package toolchain

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"marex/jail/shellquote"
)

// A cache is a folder that a tool on the host downloads into. Commands can read its listed
// parts and nothing else of it. The tool gets a cache in the private home, seeded from those parts.
type cache struct {
	// host lists locations, of which the first that exists is used.
	host string
	// private is the tool's own place for it, from the private home.
	private string
	// variable, if set, points the tool at the host's folder, which it then only reads.
	variable string
	parts    []part
	// drop lists names that are not seeded. rewritten lists those in a mirrored part that are copied, since the tool writes to them in place.
	drop, rewritten string
	// urlLogs lists files that record URLs. One with a login in it stays shut.
	urlLogs string
	// depth is how far down in the parts a new time shows that the host has downloaded more.
	depth int
	// atStart seeds it as the jail starts, for a tool that is not run through PATH. It suits a few links and small files.
	atStart bool
}

const anyDepth = 64

// A part is the files or folders of a cache that match its paths, and how they are seeded.
type part struct {
	seeding seeding
	paths   string
	// entries lists globs from each folder, for link. Without them the folder itself is linked.
	entries string
}

// A seeding is a way to fill a private cache. But for read, each is a function in launchers/common.sh.
type seeding string

const (
	read      seeding = ""           // not at all
	link      seeding = "link"       // a symlink to each entry, which never changes once it is there
	mirror    seeding = "mirror"     // new folders, with a symlink to each file
	copyFiles seeding = "copy_files" // copies, for what the tool writes to
)

// openCache opens a cache's parts. It returns the shell commands that seed it, if a launcher is to do that.
func (s *survey) openCache(c *cache) string {
	root := s.locate(c.host)
	if root == "" {
		return ""
	}
	for _, name := range s.glob(root, c.urlLogs) {
		s.shutIfHolds(root+"/"+name, holdsLogin)
	}
	var opened, steps []string
	for _, p := range c.parts {
		for _, name := range s.glob(root, p.paths) {
			// A link in a cache opens nothing: a store in a shared folder could otherwise lead anywhere.
			path := filepath.Join(root, name)
			if s.lookUp(path).path != path || slices.Contains(s.plan.Credentials, path) {
				continue
			}
			if _, ok := s.open(path); !ok {
				continue
			}
			opened = append(opened, shellquote.Quote(path))
			switch {
			case p.seeding == read:
			case c.atStart:
				s.seed(c, p, path, filepath.Join(c.private, name))
			default:
				steps = append(steps, fmt.Sprintf("%s %s %s", p.seeding, shellquote.Quote(name), shellquote.Quote(p.entries)))
			}
		}
	}
	if c.variable != "" && len(opened) > 0 {
		s.env[c.variable] = root
	}
	if len(steps) == 0 {
		return ""
	}
	return fmt.Sprintf("from=%s to=%s drop=%s rewritten=%s\nrefresh %d %s %s\n", shellquote.Quote(root), shellquote.Quote(s.Private+"/"+c.private),
		shellquote.Quote(c.drop), shellquote.Quote(c.rewritten), c.depth, shellquote.Quote(strings.Join(steps, "; ")), strings.Join(opened, " "))
}

// seed does at the start what a launcher would do later, for one file or folder of the host's.
func (s *survey) seed(c *cache, p part, path, private string) {
	switch {
	case p.seeding == copyFiles:
		s.copyIfNewer(private, path)
	case p.entries == "":
		s.link(private, path)
	default:
		for _, entry := range s.glob(path, p.entries) {
			if !matchesList(filepath.Base(entry), c.drop) {
				s.link(private+"/"+entry, path+"/"+entry)
			}
		}
	}
}

// location spells out one location. It is empty if its variable is not set.
func (s *survey) location(location string) string {
	variable, ok := strings.CutPrefix(location, "$")
	if !ok {
		return s.expand(location)
	}
	variable, rest, _ := strings.Cut(variable, "/")
	if !filepath.IsAbs(s.host[variable]) {
		return ""
	}
	return strings.TrimSuffix(s.host[variable]+"/"+rest, "/")
}

// locate returns the real path of the first of the locations that is a folder, or "".
func (s *survey) locate(locations string) string {
	for location := range strings.FieldsSeq(locations) {
		if o := s.lookUp(s.location(location)); o.trusted() && o.isDir() {
			return o.path
		}
	}
	return ""
}

// glob returns the sorted paths, from a folder, of what matches any of the patterns.
func (s *survey) glob(dir, patterns string) []string {
	var matches []string
	for pattern := range strings.FieldsSeq(patterns) {
		first, rest, deeper := strings.Cut(pattern, "/")
		for _, name := range s.namesLike(dir, first) {
			if !deeper {
				matches = append(matches, name)
				continue
			}
			for _, below := range s.glob(dir+"/"+name, rest) {
				matches = append(matches, name+"/"+below)
			}
		}
	}
	slices.Sort(matches)
	return slices.Compact(matches)
}

func (s *survey) namesLike(dir, pattern string) (names []string) {
	if !strings.Contains(pattern, "*") {
		if s.lookUp(dir + "/" + pattern).trusted() {
			return []string{pattern}
		}
		return nil
	}
	if o := s.lookUp(dir); o.trusted() && o.isDir() {
		for _, entry := range s.list(o.path) {
			if matchesAny(entry.Name(), pattern) {
				names = append(names, entry.Name())
			}
		}
	}
	return names
}
