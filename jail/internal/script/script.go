// Package script runs all the code that comes between clone and exec.
//
// No Go runs there. The child shares its parent's memory, as after vfork, and a
// few lines of assembly walk it through a list of system calls. So the child
// confines itself, and no thread of the warden is ever in its Landlock domain.
package script

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// A step is one system call. The assembly knows this layout.
type step struct {
	number uintptr
	args   [6]uintptr
	result int
}

// Script is a list of system calls.
type Script struct {
	steps  []step
	names  []string
	pinner runtime.Pinner
}

// run clones a child that makes the calls in order, storing each result, and
// exits at the first that fails. It returns the child's id, or a negated errno.
func run(flags, steps, count uintptr) int

// New returns an empty script with room for so many calls.
func New(calls int) *Script {
	return &Script{steps: make([]step, 0, calls), names: make([]string, 0, calls)}
}

// Add appends a call and returns its index.
func (s *Script) Add(name string, number uintptr, args ...uintptr) int {
	next := step{number: number}
	copy(next.args[:], args)
	s.steps = append(s.steps, next)
	s.names = append(s.names, name)
	return len(s.steps) - 1
}

// Address keeps the value in place until the script has run.
func Address[T any](s *Script, value *T) uintptr {
	s.pinner.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

// Execute runs the script in a child that is cloned with the further flags, and
// returns once that has exited or replaced its program.
func (s *Script) Execute(flags uintptr) (pid int, err error) {
	if pid, err = s.Start(flags | syscall.CLONE_VFORK); err == nil {
		err = s.Finish()
	}
	return pid, err
}

// Start is [Script.Execute] without the wait. If it works, [Script.Finish] must follow.
func (s *Script) Start(flags uintptr) (pid int, err error) {
	pid = run(syscall.CLONE_VM|flags|uintptr(syscall.SIGCHLD), Address(s, &s.steps[0]), uintptr(len(s.steps)))
	if pid < 0 {
		s.pinner.Unpin()
		return 0, os.NewSyscallError("clone", syscall.Errno(-pid))
	}
	return pid, nil
}

// Finish is for when the child has exited or replaced its program. It returns
// the call that failed, if one did, as an [*os.SyscallError].
func (s *Script) Finish() error {
	s.pinner.Unpin()
	for i, done := range s.steps {
		if done.result < 0 {
			return os.NewSyscallError(s.names[i], syscall.Errno(-done.result))
		}
	}
	return nil
}

// Result returns what the call at an index returned, and 0 if it was not reached.
func (s *Script) Result(index int) int { return s.steps[index].result }
