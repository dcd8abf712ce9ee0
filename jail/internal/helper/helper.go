// Package helper starts a warden: a new process of this same executable, with an empty environment.
//
// Go initialises a package as soon as it can after its imports. This one imports
// nothing that needs package unicode, so a warden can be on its way before most
// of a program's package init has begun. That rules out strings, fmt and x/sys.
package helper

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"marex/jail/internal/script"
)

// Name is the warden's only argument. It leaves "marex" out so that killing
// marex by name spares the process that cleans up after it.
const Name = "jail-warden"

// IsWarden reports whether this process is one.
func IsWarden() bool { return len(os.Args) == 1 && os.Args[0] == Name }

// Socket is the descriptor on which the warden talks to its owner.
const Socket = 3

const (
	self       = "/proc/self/exe"
	namespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS
)

// What package syscall lacks.
const (
	sysCloseRange     = 436
	closeRangeCloexec = 4
)

// Process is a warden that has been started. Its own session keeps the terminal's
// signals, and a kill of the owner's process group, from ending it before it has cleaned up.
type Process struct {
	PID int
	// Socket is the owner's end. Log is a pipe with what the warden prints, should it crash; it never blocks.
	Socket, Log int
}

// A Pending waits for a warden that is being started. It must be called, once.
type Pending func() (Process, error)

// Start starts a warden, in namespaces of its own or not. In those no id is mapped yet.
func Start(inNamespaces bool) Pending { return start(inNamespaces, nil) }

// StartMapped starts one in namespaces, and holds it back from exec while its ids are mapped.
// Until they are, root has no power over files, and cannot run one that is private to another user.
func StartMapped(mapIDs func(pid int)) Pending { return start(true, mapIDs) }

func start(inNamespaces bool, beforeExec func(pid int)) Pending {
	failed := func(err error) Pending { return func() (Process, error) { return Process{}, err } }
	log, err := pipe(syscall.O_NONBLOCK)
	if err != nil {
		return failed(err)
	}
	defer syscall.Close(log.child)
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	socket, err := newPair(ends, os.NewSyscallError("socketpair", err))
	if err != nil {
		syscall.Close(log.owner)
		return failed(err)
	}
	defer syscall.Close(socket.child)
	pid, started, err := clone(inNamespaces, beforeExec != nil, log, socket)
	return func() (Process, error) {
		if err == nil && beforeExec != nil {
			beforeExec(pid)
			_, _ = syscall.Write(socket.owner, []byte{0}) // fails only if the child has, which started reports
		}
		if err == nil {
			err = started()
		}
		if err != nil {
			syscall.Close(log.owner)
			syscall.Close(socket.owner)
			return Process{}, err
		}
		return Process{PID: pid, Socket: socket.owner, Log: log.owner}, nil
	}
}

// clone spares the fork of the whole address space that package syscall makes for a user namespace.
// It does not wait for the child, which takes over a millisecond to make a network namespace.
// One that is held first reads a byte from its socket. started waits until it runs.
func clone(inNamespaces, held bool, log, socket pair) (pid int, started func() error, err error) {
	untilExec, err := pipe(0)
	if err != nil {
		return 0, nil, err
	}
	defer syscall.Close(untilExec.child)

	var flags uintptr
	s := script.New(24)
	s.Add("setsid", syscall.SYS_SETSID)
	s.Add("chdir", syscall.SYS_CHDIR, text(s, "/"))
	if inNamespaces {
		flags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID
		s.Add("unshare", syscall.SYS_UNSHARE, namespaces&^flags)
		keepCapabilities(s)
	}
	if held {
		s.Add("close", syscall.SYS_CLOSE, uintptr(socket.owner)) // or it would wait for an owner that has died
		s.Add("read", syscall.SYS_READ, uintptr(socket.child), text(s, ""), 1)
	}
	for number, fd := range []int{log.child, log.child, log.child, Socket: socket.child} {
		s.Add("dup3", syscall.SYS_DUP3, uintptr(fd), uintptr(number), 0)
	}
	// What the owner was left open, such as a lock, must not last longer than the owner.
	s.Add("close_range (a container's seccomp profile must allow it)", sysCloseRange, Socket+1, uintptr(^uint32(0)), closeRangeCloexec)
	args := &[2]uintptr{text(s, Name)}
	s.Add("exec", syscall.SYS_EXECVE, text(s, self), script.Address(s, &args[0]), script.Address(s, &args[1]))

	// No handler of ours may run in the child. Its own runtime unblocks what it needs.
	runtime.LockOSThread()
	before := blockSignals(^uint64(0))
	pid, err = s.Start(flags)
	blockSignals(before)
	runtime.UnlockOSThread()
	if err != nil {
		syscall.Close(untilExec.owner)
		return 0, nil, err
	}
	return pid, func() error {
		for interrupted := true; interrupted; {
			_, err := syscall.Read(untilExec.owner, make([]byte, 1))
			interrupted = errors.Is(err, syscall.EINTR)
		}
		syscall.Close(untilExec.owner)
		err := s.Finish()
		if err != nil {
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
		return err
	}, nil
}

func text(s *script.Script, value string) uintptr {
	return script.Address(s, &[]byte(value + "\x00")[0])
}

// blockSignals sets the thread's mask, and returns the old one. It fails only on a bad address.
func blockSignals(mask uint64) (before uint64) {
	const setMask = 2
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&mask)), uintptr(unsafe.Pointer(&before)), 8, 0, 0)
	return before
}
