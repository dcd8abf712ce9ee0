package supervisor

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// judge returns what refuses the access, if anything does.
func (c *Call) judge(zone guard.Zone, n *node, write bool) *guard.Denial {
	outside := func() *guard.Denial { return &guard.Denial{Rule: guard.Outside, Target: n.path, Write: write} }
	if !write && zone.Kind != guard.KindProject && c.own(n.path) { // "mkdir -p" opens what it makes
		return nil
	}
	switch zone.Kind {
	case guard.KindProc:
		return c.judgeProc(n, write)
	case guard.KindTemp:
		if c.Jail.mounted[guard.TempTop(n.path)] == standIn {
			return outside()
		}
	case guard.KindShared:
		if !c.Jail.shared.mayUse(zone, n.path, write) && (write || !c.Rules.ReadApproved(n.path)) {
			return outside()
		}
	case guard.KindSystem:
		if !guard.Public(zone, n.access(write), c.Jail.publicDirs.has) {
			return outside()
		}
	case guard.KindDevice:
		if !c.Jail.terminals.mayOpen(n.path) {
			return outside()
		}
		return nil
	}
	if (n.is(unix.S_IFCHR) || n.is(unix.S_IFBLK)) && n.path != zone.Path {
		return outside() // a device opens only if it is approved by name
	}
	denial := c.Rules.Check(zone, n.access(write))
	switch {
	case denial != nil && denial.Rule == guard.Hidden && c.own(n.path):
		return nil
	case denial == nil && n.exists() && c.isControlLock(zone, n.path) && !c.Jail.madeLock(n.path):
		// git on the host is about to rename it into place, unvetted. One that is left over may be removed.
		harmless := !write && strings.HasSuffix(n.path, "/index.lock")
		if !harmless && (!n.removing || time.Since(time.Unix(n.stat.Ctim.Unix())) < staleLock) {
			return &guard.Denial{Rule: guard.Git, Target: n.path, Write: write, Detail: "another git holds this lock"}
		}
	}
	return denial
}

const staleLock = time.Minute

// isControlLock reports whether the path is the lock file of a file that tells git what to run or to track.
func (c *Call) isControlLock(zone guard.Zone, path string) bool {
	locked, ok := strings.CutSuffix(path, ".lock")
	if !ok || !zone.Guarded() {
		return false
	}
	kind := c.Rules.RoleOf(locked).Kind
	return kind == guard.Config || kind == guard.Index || kind == guard.Todo || kind == guard.Options
}

func (c *Call) judgeProc(n *node, write bool) *guard.Denial {
	top := strings.TrimPrefix(guard.TopOf("/proc", n.path), "/proc/")
	pid, err := strconv.Atoi(top)
	if err == nil && !c.Jail.Tag.Covers(pid) {
		return &guard.Denial{Rule: guard.Process, Target: top}
	}
	private := err != nil && (strings.HasPrefix(top, "key") || n.exists() && n.stat.Mode&unix.S_IROTH == 0)
	if write || private {
		return &guard.Denial{Rule: guard.Outside, Target: n.path, Write: write}
	}
	return nil
}

// check is judge as an error.
func (c *Call) check(zone guard.Zone, n *node, write bool) error {
	if denial := c.judge(zone, n, write); denial != nil {
		return c.refuse(zone, denial)
	}
	return nil
}

// refuse gives the same error whether or not the path exists. For a read that
// is ENOENT, which programs take in their stride when they probe for a file.
func (c *Call) refuse(zone guard.Zone, denial *guard.Denial) error {
	if denial.Write || zone.Kind == guard.KindSystem {
		return c.deny(denial, unix.EACCES)
	}
	return c.deny(denial, unix.ENOENT)
}

// own reports whether this command made the otherwise closed file, and so knows what is in it.
func (c *Call) own(path string) bool {
	inode, ok := c.made[path]
	var stat unix.Stat_t
	return ok && unix.Lstat(path, &stat) == nil && stat.Ino == inode
}

// A target is a path that may be changed.
type target struct {
	*node
	zone guard.Zone
	role guard.Role
	// hiddenName is set if later commands will find it hidden.
	hiddenName bool
	// onTheWay is set for a missing folder above an approved path.
	onTheWay bool
}

// permitChange applies the policy to a path that is to be created, replaced or changed.
func (c *Call) permitChange(n *node) (target, error) {
	t := target{node: n, zone: c.Rules.ZoneFor(n.path)}
	denial := c.judge(t.zone, n, true)
	if t.zone.Kind == guard.KindDevice {
		denial = &guard.Denial{Rule: guard.Outside, Target: n.path, Write: true}
	}
	// A checkout or a project template may make a .env where there is none.
	fresh := denial != nil && denial.Detail == guard.DetailEnv && n.creatable && t.zone.Write
	if denial != nil && !fresh {
		return t, c.deny(denial, unix.EACCES)
	}
	if n.creatable && len(n.path) >= unix.PathMax { // it could be made, and then not opened again
		return t, unix.ENAMETOOLONG
	}
	t.hiddenName = fresh || c.own(n.path)
	if t.zone.Guarded() {
		t.role = c.Rules.RoleOf(n.path)
	}
	return t, nil
}

// created notes that the target now exists.
func (c *Call) created(t target) {
	c.noteTemp(t.path)
	if t.zone.Kind == guard.KindShared {
		c.Jail.shared.claim(t.zone, t.path)
	}
	if stat := new(unix.Stat_t); (t.hiddenName || t.onTheWay) && nolink.Stat(t.path, stat) == nil {
		if c.made == nil {
			c.made = map[string]uint64{}
		}
		c.made[t.path] = stat.Ino
	}
	if c.isControlLock(t.zone, t.path) {
		if c.Jail.locks == nil {
			c.Jail.locks = map[string]identity{}
		}
		c.Jail.locks[t.path], _ = identify(t.path) // with none, it counts as the host's
	}
}

func (j *Jail) madeLock(path string) bool {
	now, err := identify(path)
	return err == nil && j.locks[path] == now
}

// removed notes that the path has gone: the next file there may well get the same inode.
func (c *Call) removed(path string) {
	delete(c.Jail.shared.owned, path)
	delete(c.Jail.locks, path)
	delete(c.made, path)
}

// moved lets the command keep what it made in a folder that it has renamed.
func (c *Call) moved(from, to string) {
	for path, inode := range c.made {
		if nolink.Within(path, from) {
			delete(c.made, path)
			c.made[to+path[len(from):]] = inode
		}
	}
}

var (
	errControlFile = errors.New("git would run it, or be redirected by it")
	errCredentials = errors.New("it is a git config that holds credentials")
)

// holdsCredentials reports whether the jail is shown only part of the file.
func (c *Call) holdsCredentials(t target) bool {
	if !t.is(unix.S_IFREG) {
		return false
	}
	_, redacted := c.Rules.Redacted(t.path)
	return redacted
}

// publicDirs remembers which system folders let any user through. The jail cannot change them.
type publicDirs struct {
	sync.Mutex
	known map[string]bool
}

func (p *publicDirs) has(dir string) bool {
	const limit = 4096
	p.Lock()
	defer p.Unlock()
	if p.known[dir] {
		return true
	}
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) != nil {
		return true // nothing is beneath it
	}
	if p.known == nil || len(p.known) >= limit {
		p.known = map[string]bool{}
	}
	p.known[dir] = stat.Mode&unix.S_IXOTH != 0
	return p.known[dir]
}
