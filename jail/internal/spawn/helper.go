package spawn

import (
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Helper describes a new process of this same executable, with an empty environment.
type Helper struct {
	Name string
	// Log becomes its standard streams, and Socket its descriptor 3.
	Log, Socket int
	// Namespaces holds CLONE_NEW* flags. In a new user namespace no id is mapped yet.
	Namespaces uintptr
	// Capabilities are those that it keeps there.
	Capabilities []uintptr
}

// StartHelper starts the helper in a session of its own. For a user namespace,
// package syscall would fork the whole address space, which takes milliseconds.
func StartHelper(h Helper) (pid int, err error) {
	args, err := syscall.SlicePtrFromStrings([]string{h.Name})
	if err != nil {
		return 0, err
	}
	self, root := []byte("/proc/self/exe\x00"), []byte("/\x00")
	var s script
	s.add("setsid", unix.SYS_SETSID)
	s.add("chdir", unix.SYS_CHDIR, address(&s, &root[0]))
	if len(h.Capabilities) > 0 {
		all := unix.CapUserData{Effective: ^uint32(0), Permitted: ^uint32(0), Inheritable: ^uint32(0)}
		s.add("capset", unix.SYS_CAPSET, address(&s, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), address(&s, &[2]unix.CapUserData{all, all}))
	}
	for _, capability := range h.Capabilities {
		s.add("keep a capability", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
	}
	for number, fd := range []int{h.Log, h.Log, h.Log, h.Socket} {
		above, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 4) // so that no dup3 closes the source of another
		if err != nil {
			s.pinner.Unpin()
			return 0, os.NewSyscallError("fcntl", err)
		}
		defer unix.Close(above)
		s.add("dup3", unix.SYS_DUP3, uintptr(above), uintptr(number), 0)
	}
	s.add(Exec, unix.SYS_EXECVE, address(&s, &self[0]), address(&s, &args[0]), address(&s, &args[1]))

	// No handler of ours may run in the child. Its own runtime unblocks what it needs.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &before) // fails only on a bad address
	pid, err = s.execute(h.Namespaces)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	if err != nil && pid > 0 {
		_, _ = unix.Wait4(pid, nil, 0, nil)
	}
	return pid, err
}
