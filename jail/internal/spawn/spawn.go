// Package spawn lists the system calls with which a command confines itself.
package spawn

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"

	"marex/jail/internal/filter"
	"marex/jail/internal/script"
)

// Exec is the Syscall of the *os.SyscallError that Start returns when the
// child was confined but the program would not run.
const Exec = "exec"

// Child describes the process to start.
type Child struct {
	// Program is an absolute path, or empty to run the descriptor ProgramFD.
	Program   string
	ProgramFD int
	Args, Env []string
	Dir       string
	// Stdio holds descriptors above 2.
	Stdio [3]int
	// Terminal becomes the controlling terminal, unless it is negative.
	Terminal int
	Umask    int
	// OpenFiles is the child's RLIMIT_NOFILE, and Tag its RLIMIT_LOCKS.
	OpenFiles unix.Rlimit
	Tag       uint64
	// Ruleset is a Landlock ruleset's descriptor.
	Ruleset     int
	Filter      filter.Program
	FilterFlags uintptr
	// Pass is what Filter was loaded with.
	Pass uint64
}

// Start starts the child from the calling thread, which must be locked, have
// every signal blocked, and outlive the child. The listener is -1 unless
// FilterFlags asks for one. A child that failed still has to be reaped.
func Start(c Child) (pid, listener int, err error) {
	program, err := syscall.BytePtrFromString(c.Program)
	if err != nil {
		return 0, -1, err
	}
	dir, err := syscall.BytePtrFromString(c.Dir)
	if err != nil {
		return 0, -1, err
	}
	args, err := syscall.SlicePtrFromStrings(c.Args)
	if err != nil {
		return 0, -1, err
	}
	env, err := syscall.SlicePtrFromStrings(c.Env)
	if err != nil {
		return 0, -1, err
	}
	s := script.New(96)

	// A session of its own: no signal from, and no way to, the user's terminal.
	s.Add("setsid", unix.SYS_SETSID)
	if c.Terminal >= 0 {
		s.Add("take the terminal", unix.SYS_IOCTL, uintptr(c.Terminal), unix.TIOCSCTTY, 0)
	}
	// The handlers are Go's, and must not run here once signals are unblocked.
	zeros := script.Address(s, new([4]uint64))
	for signal := unix.Signal(1); signal <= 64; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			s.Add("sigaction", unix.SYS_RT_SIGACTION, uintptr(signal), zeros, 0, 8)
		}
	}
	s.Add("set the tag", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, script.Address(s, &unix.Rlimit{Cur: c.Tag, Max: c.Tag}))
	s.Add("limit open files", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, script.Address(s, &c.OpenFiles))
	s.Add("umask", unix.SYS_UMASK, uintptr(c.Umask))
	s.Add("chdir "+c.Dir, unix.SYS_CHDIR, script.Address(s, dir))

	// With no_new_privs, not even root gets capabilities back from exec.
	s.Add("drop capabilities", unix.SYS_CAPSET, script.Address(s, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), zeros)
	s.Add("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	s.Add("set the parent-death signal", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	s.Add("landlock_restrict_self", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(c.Ruleset), 0)
	// From here on a supervised call would wait for ever, since its supervisor is the thread that waits for us.
	seccomp := s.Add("seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, c.FilterFlags, script.Address(s, c.Filter.Header()))

	// Leave the warden's descriptor table, and keep none of it but the three streams.
	s.Add("close_range", unix.SYS_CLOSE_RANGE, 3, math.MaxUint32, unix.CLOSE_RANGE_UNSHARE|unix.CLOSE_RANGE_CLOEXEC)
	for stream, fd := range c.Stdio {
		s.Add("dup3", unix.SYS_DUP3, uintptr(fd), uintptr(stream), 0)
	}
	s.Add("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, zeros, 0, 8)
	s.Add(Exec, unix.SYS_EXECVEAT, uintptr(c.ProgramFD), script.Address(s, program), script.Address(s, &args[0]), script.Address(s, &env[0]), unix.AT_EMPTY_PATH, uintptr(c.Pass))

	// Sharing the descriptor table until then is how the seccomp listener gets here without being sent.
	pid, err = s.Execute(unix.CLONE_FILES)
	listener = s.Result(seccomp)
	if listener <= 0 {
		return pid, -1, err
	}
	if err != nil {
		unix.Close(listener)
		return pid, -1, err
	}
	return pid, listener, nil
}
