// Package launch has all the code that runs between clone and exec: one list of
// system calls for a command (command.go), and one for the warden (warden.go).
//
// No Go runs there. The child shares its parent's memory, as after vfork, and a
// few lines of assembly take it through the list. So a command confines itself,
// and no thread of the warden is ever in the command's Landlock domain.
//
// Go initialises a package as soon as it can after its imports. This one imports
// nothing that needs package unicode, so a warden can be on its way before most
// of a program's package init has begun. That rules out strings, fmt and x/sys.
package launch

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// What package syscall lacks.
const (
	sysCloseRange           = 436
	sysLandlockRestrictSelf = 446

	closeRangeUnshare, closeRangeCloexec = 2, 4
	prSetNoNewPrivs, prCapAmbient        = 38, 47
	prCapAmbientRaise                    = 2
	seccompSetModeFilter                 = 1
	sigSetMask                           = 2
	rlimitLocks                          = 10
	atEmptyPath                          = 0x1000
	capabilityVersion3                   = 0x20080522
	lastDescriptor                       = 1<<32 - 1
)

// A step is one system call. The assembly knows this layout.
type step struct {
	number uintptr
	args   [6]uintptr
	result int
}

// A script is a list of system calls, with the names that errors give them.
type script struct {
	steps  []step
	names  []string
	pinner runtime.Pinner
}

// run clones a child that makes the calls in order, storing each result, and
// exits at the first that fails. It returns the child's id, or a negated errno.
func run(flags, steps, count uintptr) int

// add appends a call and returns its index.
func (s *script) add(name string, number uintptr, args ...uintptr) int {
	next := step{number: number}
	copy(next.args[:], args)
	s.steps, s.names = append(s.steps, next), append(s.names, name)
	return len(s.steps) - 1
}

// address keeps the value in place until the script has finished.
func address[T any](s *script, value *T) uintptr {
	s.pinner.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

func (s *script) text(value string) uintptr { return address(s, &[]byte(value + "\x00")[0]) }

// start runs the script in a child that is cloned with the further flags. If it works, finish must follow.
func (s *script) start(flags uintptr) (pid int, err error) {
	pid = run(syscall.CLONE_VM|flags|uintptr(syscall.SIGCHLD), address(s, &s.steps[0]), uintptr(len(s.steps)))
	if pid < 0 {
		s.pinner.Unpin()
		return 0, os.NewSyscallError("clone", syscall.Errno(-pid))
	}
	return pid, nil
}

// finish is for when the child has exited or replaced its program. It returns
// the call that failed, if one did, as an [*os.SyscallError].
func (s *script) finish() error {
	s.pinner.Unpin()
	for i, done := range s.steps {
		if done.result < 0 {
			return os.NewSyscallError(s.names[i], syscall.Errno(-done.result))
		}
	}
	return nil
}
