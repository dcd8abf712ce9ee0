package supervisor

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/tag"
	"marex/jail/journal"
)

// maxDenials bounds the denials kept for one command. The latest are kept,
// since a command tends to end at the one that mattered.
const maxDenials = 64

// Owner is the side that started a command.
type Owner interface {
	// Connected is lent the far end of a connection to a port of the host, or with port 0 to the proxy.
	Connected(port uint16, fd int)
	// AllowIrreversible waits for a decision on a change that the journal cannot keep.
	AllowIrreversible(path, cause string) bool
}

// Call supervises one command and all that it starts.
type Call struct {
	Jail  *Jail
	Rules *guard.Rules
	Tag   tag.Tag
	Owner Owner
	// Journal is nil for a command that is not recorded.
	Journal   *journal.Call
	Proxy     bool
	HostPorts []uint16
	Umask     int
	// ShowsHost says that a folder of the host is mounted only so that a file in it can be replaced.
	ShowsHost bool
	// DiscardsTemps has the temporary names that the command leaves removed, as when it is killed in mid-save.
	DiscardsTemps bool

	listener int
	waiting  sync.WaitGroup
	denials  []guard.Denial
	// made holds the inodes of what this command created and later ones will find closed.
	made         map[string]uint64
	drafts       []*draft
	temps        []temp
	umask        umaskCache
	proc         procFolders
	newest       newestFile
	burst        burst
	undelivered  map[int]undelivered
	irreversible decision
	sharesTables bool
	buffer       [unix.PathMax]byte
}

type decision uint8

const (
	undecided decision = iota
	allowed
	refused
)

// Serve answers the listener, which it takes over, until every process of the
// command has ended. It returns what was refused. The calling thread must be
// locked, confined to the command's policy, and have every signal blocked: an
// interrupted hand-over gives the child a wrong descriptor.
func (c *Call) Serve(listener int) []guard.Denial {
	c.listener = listener
	followsBursts := c.preferDirectSwitch() && c.Jail.WaitsKillably && unix.SchedGetaffinity(0, &c.burst.free) == nil
	for r := new(request); c.receive(r); {
		if followsBursts {
			c.burst.note(r.tid())
		}
		c.settleDrafts(false)
		if answer, ok := c.redeliver(r); ok {
			c.send(r, answer)
			continue
		}
		answer := c.dispatch(r)
		if irreversible, ok := errors.AsType[*irreversibleError](answer.err); ok {
			// Nothing has changed yet, and no lock is held while a person thinks.
			c.irreversible = refused
			if c.Owner.AllowIrreversible(irreversible.path, irreversible.cause.Error()) {
				c.irreversible = allowed
			}
			answer = c.dispatch(r)
		}
		c.send(r, answer)
	}
	c.settleDrafts(true)
	c.discardTemps()
	c.dropUndelivered()
	c.burst.release()
	c.proc.close()
	c.Jail.collectSockets()
	go func() {
		c.waiting.Wait()
		unix.Close(listener)
	}()
	return c.denials
}

// deny records a denial and returns the error that the command sees.
func (c *Call) deny(denial *guard.Denial, errno unix.Errno) error {
	if !slices.Contains(c.denials, *denial) {
		if len(c.denials) == maxDenials {
			c.denials = slices.Delete(c.denials, 0, 1)
		}
		c.denials = append(c.denials, *denial)
	}
	return errno
}

func (c *Call) denyGit(path string, reason error) error {
	return c.deny(&guard.Denial{Rule: guard.Git, Target: path, Write: true, Detail: reason.Error()}, unix.EACCES)
}

type irreversibleError struct {
	path  string
	cause error
}

func (e *irreversibleError) Error() string { return e.cause.Error() }

// keep has the journal save what a change is about to lose.
func (c *Call) keep(zone guard.Zone, change journal.Change) error {
	if c.Journal == nil || zone.Kind != guard.KindProject {
		return nil
	}
	err := c.Journal.Before(change)
	switch {
	case err == nil:
		return nil
	case c.irreversible == undecided:
		return &irreversibleError{change.Path, err}
	case c.irreversible == refused:
		return c.deny(&guard.Denial{Rule: guard.Irreversible, Target: change.Path, Write: true, Detail: err.Error()}, unix.EDQUOT)
	}
	c.Journal.Irreversible(change)
	return nil
}
