package toolchain

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
	"marex/jail/shellquote"
)

func (s *survey) hostPath() string {
	return cmp.Or(s.host["PATH"], "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
}

// searchPath opens the toolchains that PATH leads to.
func (s *survey) searchPath() {
	for _, entry := range filepath.SplitList(s.hostPath()) {
		if !s.lookUp(entry).isDir() {
			continue
		}
		if bin, ok := s.open(entry); ok && !slices.Contains(s.bins, bin) {
			s.bins = append(s.bins, bin)
			s.binFolder(bin)
		}
	}
}

// finishPath adds the launchers in front, and at the end the folders that tools install into in the private home.
func (s *survey) finishPath() {
	// A missing folder outside the workspace would only show up as a refusal in each search for a program.
	path := strings.Join(slices.DeleteFunc(filepath.SplitList(s.hostPath()), func(entry string) bool {
		return filepath.IsAbs(entry) && !nolink.Within(entry, s.Workspace) && unix.Access(entry, unix.F_OK) != nil
	}), ":")
	launchers := s.writeLaunchers()
	s.env["EDITOR"] = editor
	if strings.Contains(s.Private+s.Settings, ":") { // PATH cannot hold such a folder
		s.env["EDITOR"] = shellquote.Quote(launchers + "/" + editor)
	} else {
		path = launchers + ":" + path + ":" + s.Private + "/.local/bin:" + s.Private + "/go/bin:" + s.Private + "/.cargo/bin"
	}
	s.env["PATH"] = path
}

// onPath reports whether the host has the program. No toolchain lives in an sbin.
func (s *survey) onPath(name string) bool {
	return slices.ContainsFunc(s.bins, func(bin string) bool {
		if entries, ok := s.listed[bin]; ok && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }) {
			return false
		}
		return !strings.HasSuffix(bin, "/sbin") && unix.Access(bin+"/"+name, unix.X_OK) == nil
	})
}

// firstVisit reports whether a folder has yet to be looked at in the given role.
func (s *survey) firstVisit(role, dir string) bool {
	seen := s.visited[role+dir]
	s.visited[role+dir] = true
	return !seen
}

// binFolder opens a real folder of programs with the install around it, and follows its links and shims.
func (s *survey) binFolder(bin string) {
	// These hold thousands of programs, none of which leads out of the system folders.
	if matchesAny(bin, "/usr/bin", "/usr/sbin", "/bin", "/sbin") || !s.firstVisit("bin", bin) || s.store(bin) {
		return
	}
	if _, ok := s.open(bin); !ok {
		return
	}
	parent, name := nolink.Split(bin)
	switch {
	case name == "shims":
		s.manager(parent)
		return
	case matchesAny(name, "bin", "sbin", "condabin") && s.install(parent):
		return
	}
	entries := s.list(bin)
	s.shutCredentials(bin, entries)
	// A big install keeps to its own prefix, as do a version manager's scripts, and reading them all would slow every start.
	const many = 64
	managers := name == "libexec" && s.lookUp(parent+"/shims").isDir()
	loose := !s.isSystem(bin) && !managers && (len(entries) < many || s.tooWide(parent))
	for _, entry := range entries {
		if path := nolink.Join(bin, entry.Name()); entry.Type() == fs.ModeSymlink {
			s.linkedProgram(bin, path)
		} else if loose && entry.Type().IsRegular() {
			s.shim(path)
		}
	}
}

func (s *survey) linkedProgram(bin, link string) {
	target, err := os.Readlink(link)
	if err != nil || !strings.Contains(target, "/") {
		return
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(bin, target)
	}
	if !s.isSystem(target) {
		s.program(target)
	}
}

// shim follows a script to its interpreter, and to the program that it hands over to.
func (s *survey) shim(path string) {
	fd, err := nolink.Open(path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var head [1024]byte
	n, _ := unix.Read(fd, head[:])
	if n < 2 || string(head[:2]) != "#!" {
		return
	}
	for line := range strings.Lines(string(head[:n])) {
		command, ok := strings.CutPrefix(line, "#!")
		if !ok {
			command, ok = strings.CutPrefix(strings.TrimLeft(line, " \t'"), "exec")
		}
		if !ok {
			continue
		}
		command = strings.TrimPrefix(command, "'") // pip's long shebangs: '''exec' /path/to/python
		separators := " \t\r\n"
		if command = strings.TrimSpace(command); strings.HasPrefix(command, `"`) || strings.HasPrefix(command, "'") {
			command, separators = command[1:], command[:1]
		}
		if end := strings.IndexAny(command, separators); end >= 0 {
			command = command[:end]
		}
		if !s.isSystem(command) {
			s.program(command)
		}
	}
}

// program opens an executable that a link or a shim names, and what it was installed with.
func (s *survey) program(path string) {
	o := s.lookUp(path)
	if !o.trusted() || !o.isProgram() || isCredential(filepath.Base(o.path)) {
		return
	}
	dir := filepath.Dir(o.path)
	modules, _, inModules := strings.Cut(o.path, "/node_modules/")
	switch {
	case s.store(o.path):
	case inModules:
		s.openWhole(modules + "/node_modules")
	case matchesAny(filepath.Base(dir), "bin", "sbin", "libexec", "shims"):
		s.binFolder(dir)
		if filepath.Base(dir) == "libexec" {
			s.install(filepath.Dir(dir))
		}
	case strings.HasPrefix(dir, s.dataHome()+"/"):
		s.openWhole(dir)
	default:
		s.install(dir)
	}
	s.open(path)
	if s.firstVisit("program", o.path) {
		s.shim(o.path)
	}
}
