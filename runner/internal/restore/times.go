package restore

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail"
	"marex/jail/journal"
)

// make, cargo and their like rebuild an output that is older than one of its sources. So a restored
// output gets its old time, and is out of date if it was then. A restored source gets the present
// time, so that whatever was built from the undone version is out of date.

// maxSearched is the most paths that are looked at for signs of a later build.
const maxSearched = 20_000

// clockTick is how far the time of a file can lag behind the clock.
const clockTick = 10 * time.Millisecond

// keepsOldTime reports whether the step's file, which has been written at path, gets the time that it had.
func (p *plan) keepsOldTime(s *step, path string) bool {
	switch {
	case !s.to.Summable(): // its time is how it is recognised
		return true
	case s.entry.Built || p.inIgnoredFolder(s.path):
		return true
	case s.now.Kind != journal.File && !p.builtSince(): // nothing was built while it was gone
		return true
	}
	return p.isCompiled(path)
}

// backdateOutputs gives its old time to each output that the turn only touched, or wrote again with
// the same bytes. Such a file, as make's stamps and cargo's fingerprints, says when the rest was built.
func (p *plan) backdateOutputs() {
	for _, s := range p.steps {
		touched := !p.redo && s.verdict == arrived && !s.entry.Changed() && s.now.Mtime == s.from.Mtime && s.now.Mtime != s.to.Mtime
		if touched && (s.entry.Built || p.inIgnoredFolder(s.path) || p.isCompiled(s.path)) {
			p.setTime(s.path, unix.NsecToTimespec(s.to.Mtime))
		}
	}
}

// setTime sets the modification time of path, which only its owner may.
func (p *plan) setTime(path string, mtime unix.Timespec) {
	_ = p.tree.Do("set the time of", path, func(dir int, name string) error {
		return unix.UtimesNanoAt(dir, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, mtime}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func (p *plan) inIgnoredFolder(path string) bool {
	top := p.ignores.Top(path, false)
	return top != "" && top != path
}

// isCompiled reports whether a file starts like an ELF object, an archive of them, a Java class or WebAssembly.
func (p *plan) isCompiled(path string) bool {
	head, _ := p.tree.ReadFile(path, 8)
	return slices.ContainsFunc([]string{"\x7fELF", "!<arch>\n", "\xca\xfe\xba\xbe", "\x00asm"}, func(magic string) bool {
		return bytes.HasPrefix(head, []byte(magic))
	})
}

// searchForBuild reports whether the workspace holds an output that is newer than the turn's start, and stays.
// Beside a makefile, any file may be one.
func (p *plan) searchForBuild() (found bool) {
	hasMakefile := slices.ContainsFunc([]string{"/Makefile", "/makefile", "/GNUmakefile"}, func(name string) bool {
		return p.tree.Exists(p.workspace + name)
	})
	room, since := maxSearched, p.turn.Started().Add(-clockTick).UnixNano()
	p.tree.Walk(p.workspace, func(path string, now journal.State) bool {
		_, restored := p.restored[path]
		s := p.byPath[path]
		stays := !restored && (s == nil || s.verdict != due) && !strings.HasSuffix(path, jail.TempName(""))
		if room--; !found && stays && now.Kind == journal.File && now.Mtime > since {
			found = hasMakefile || p.inIgnoredFolder(path) || p.isCompiled(path)
		}
		name := filepath.Base(path)
		return !found && room > 0 && name != ".git" && name != ".marex" && name != "node_modules"
	})
	return found
}
