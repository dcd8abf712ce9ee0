package supervisor

import (
	"errors"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// judge returns what refuses the access, if anything does.
func (c *Call) judge(r *request, zone guard.Zone, n *node, write bool) *guard.Denial {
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
	if denial == nil || denial.Rule != guard.Hidden {
		return denial
	}
	// git rereads a file whose time is too close to its index's, and gives up if
	// it cannot. Any program can pose as git, and learn only what "git show" tells.
	if c.own(n.path) || !write && n.is(unix.S_IFREG) && runsGit(r) && c.Rules.Committed(n.path) {
		return nil
	}
	return denial
}

func runsGit(r *request) bool {
	program, _ := readlink(procPath(r.tid(), "exe"))
	return strings.HasSuffix(program, "/git")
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
func (c *Call) check(r *request, zone guard.Zone, n *node, write bool) error {
	if denial := c.judge(r, zone, n, write); denial != nil {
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
func (c *Call) permitChange(r *request, n *node) (target, error) {
	t := target{node: n, zone: c.Rules.ZoneFor(n.path)}
	denial := c.judge(r, t.zone, n, true)
	if t.zone.Kind == guard.KindDevice {
		denial = &guard.Denial{Rule: guard.Outside, Target: n.path, Write: true}
	}
	// A checkout or a project template may make a .env where there is none.
	fresh := denial != nil && denial.Detail == guard.DetailEnv && n.creatable && t.zone.Write
	if denial != nil && !fresh {
		return t, c.deny(denial, unix.EACCES)
	}
	t.hiddenName = fresh || c.own(n.path)
	if t.zone.Guarded() {
		t.role = c.Rules.RoleOf(n.path)
	}
	return t, nil
}

// created notes that the target now exists.
func (c *Call) created(t target) {
	if t.zone.Kind == guard.KindShared {
		c.Jail.shared.claim(t.zone, t.path)
	}
	if stat := new(unix.Stat_t); (t.hiddenName || t.onTheWay) && nolink.Stat(t.path, stat) == nil {
		if c.made == nil {
			c.made = map[string]uint64{}
		}
		c.made[t.path] = stat.Ino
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
