// Package spawn holds all the code that runs between clone and exec.
//
// No Go runs there. The child shares its parent's memory, as after vfork, and a
// few lines of assembly walk it through a list of system calls. So the child
// confines itself, and no thread of the warden is ever in its Landlock domain.
package spawn

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A step is one system call. The assembly knows this layout.
type step struct {
	number uintptr
	args   [6]uintptr
	result int
}

type script struct {
	steps  []step
	names  []string
	pinner runtime.Pinner
}

// run clones a child that makes the calls in order, storing each result, and
// exits at the first that fails. It returns the child's id, or a negated errno,
// once the child has exited or replaced its program.
func run(flags uintptr, steps *step, count uintptr) int

// add appends a call and returns its index.
func (s *script) add(name string, number uintptr, args ...uintptr) int {
	next := step{number: number}
	copy(next.args[:], args)
	s.steps = append(s.steps, next)
	s.names = append(s.names, name)
	return len(s.steps) - 1
}

// address keeps the value in place until the script has run.
func address[T any](s *script, value *T) uintptr {
	s.pinner.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

// execute runs the script in a child that is cloned with the further flags.
func (s *script) execute(flags uintptr) (pid int, err error) {
	defer s.pinner.Unpin()
	pid = run(unix.CLONE_VM|unix.CLONE_VFORK|flags|uintptr(unix.SIGCHLD), &s.steps[0], uintptr(len(s.steps)))
	if pid < 0 {
		return 0, os.NewSyscallError("clone", unix.Errno(-pid))
	}
	for i, done := range s.steps {
		if done.result < 0 {
			return pid, os.NewSyscallError(s.names[i], unix.Errno(-done.result))
		}
	}
	return pid, nil
}
