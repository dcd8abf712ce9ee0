// Package supervisor answers the system calls that seccomp hands over: every
// open, every change to the file system, and whatever names a socket address or
// another process.
//
// A command's own Landlock domain lets it execute files and nothing more. The
// supervisor copies a call's arguments once, checks the copy, and does the
// allowed thing itself, from a thread that Landlock confines to the command's
// policy. It lets a call continue only where no other thread can change what was
// checked, or where the answer guards nothing. So a race gains no access, and a
// supervisor that has died leaves the command with ENOSYS.
package supervisor

import (
	"sync"
	"sync/atomic"

	"marex/jail/internal/tag"
)

// Jail is what the supervisors of one jail's commands share.
type Jail struct {
	Tag        tag.Tag
	Namespaces bool
	ABI        int
	// WaitsKillably says that only a fatal signal ends a call that the supervisor has received.
	WaitsKillably bool
	// ReceiveEnds says that the wait for a request ends with the last process, so that no poll need come first.
	ReceiveEnds bool
	// Empty is a folder that stands in for hidden ones.
	Empty string
	// Marks is a handle on the folder that says which paths no link may have.
	Marks int

	// names is held for writing from the check of a change until it is made,
	// and for reading around an open. No jailed process can move a name in between.
	names      sync.RWMutex
	mounted    map[string]mountPoint
	shared     sharedNames
	publicDirs publicDirs
	terminals  terminals
	sockets    sockets
	systemV    systemV
	// locks holds the lock files that the jail made for git's control files.
	locks map[string]identity
	// waiting counts the calls that block.
	waiting atomic.Int32
}

// A mountPoint is the state of an entry of the private /tmp or /dev/shm.
type mountPoint uint8

const (
	unmounted     mountPoint = iota
	ownMountPoint            // the jail's own, with a zone mounted on or in it
	standIn                  // made only to mount a zone: it stands for the host's entry
)

// Pin notes an entry of the private /tmp or /dev/shm on or in which a zone is
// about to be mounted. No command may then move it, and the zone with it. It
// reports whether the entry only stands for the host's.
func (j *Jail) Pin(top string, exists bool) bool {
	j.names.Lock()
	defer j.names.Unlock()
	if j.mounted == nil {
		j.mounted = map[string]mountPoint{}
	}
	if !exists {
		j.mounted[top] = standIn
	} else if j.mounted[top] == unmounted {
		j.mounted[top] = ownMountPoint
	}
	return j.mounted[top] == standIn
}

// Exclusively runs f while no command can change a file's name or open one.
func (j *Jail) Exclusively(f func()) {
	j.names.Lock()
	defer j.names.Unlock()
	f()
}

// Close removes what the jail made in the host's shared places. Its processes must be dead.
func (j *Jail) Close() {
	j.Exclusively(j.shared.removeAll)
	j.systemV.removeAll()
}

// unconfined runs f on a thread outside the command's Landlock domain. f must
// act only on descriptors that have been checked: it also sees the host's mounts.
func unconfined(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}
