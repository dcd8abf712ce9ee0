package testhost

import (
	"fmt"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	numberAt = 0
	argsAt   = 16
)

// filter installs the host's seccomp filters on this thread.
func (h Host) filter() error {
	table, err := arch.GetInfo("")
	if err != nil {
		return err
	}
	if number, ok := table.SyscallNames["fstatat"]; ok { // arm64's table has it under another name than the profile
		table.SyscallNames["newfstatat"] = number
	}
	if h.Listener {
		listener, err := install(program{}.ret(unix.SECCOMP_RET_ALLOW), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
		if err != nil {
			return err
		}
		// A listener counts only while its descriptor is open, so the program inherits it.
		if _, err := unix.FcntlInt(listener, unix.F_SETFD, 0); err != nil {
			return err
		}
	}
	if h.Docker {
		profile, err := dockerProgram(table.SyscallNames)
		if err != nil {
			return err
		}
		if _, err := install(profile, 0); err != nil {
			return err
		}
	}
	if len(h.Refuse) == 0 {
		return nil
	}
	var refusals program
	for call, errno := range h.Refuse {
		number, ok := table.SyscallNames[call]
		if !ok {
			return fmt.Errorf("there is no system call named %s", call)
		}
		refusals = refusals.rule(unix.SECCOMP_RET_ERRNO|uint32(errno), isCall(number))
	}
	_, err = install(refusals.ret(unix.SECCOMP_RET_ALLOW), 0)
	return err
}

// dockerProgram compiles Docker's default profile, for the native calling convention only.
func dockerProgram(numbers map[string]int) (program, error) {
	capabilities := &specs.LinuxCapabilities{}
	for _, capability := range dockerCapabilities {
		capabilities.Bounding = append(capabilities.Bounding, capability.name)
	}
	profile, err := seccomp.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: capabilities}})
	if err != nil {
		return nil, err
	}
	var compiled program
	newest := 0
	for _, entry := range profile.Syscalls {
		conditions, err := argumentTests(entry.Args)
		if err != nil {
			return nil, fmt.Errorf("the rule for %v: %w", entry.Names, err)
		}
		action := uint32(unix.SECCOMP_RET_ALLOW)
		if entry.Action != specs.ActAllow {
			action = unix.SECCOMP_RET_ERRNO | uint32(*entry.ErrnoRet)
		}
		for _, name := range entry.Names {
			if number, ok := numbers[name]; ok {
				compiled = compiled.rule(action, append([]test{isCall(number)}, conditions...)...)
				newest = max(newest, number)
			}
		}
	}
	// runc answers ENOSYS for calls that are newer than any that the profile names.
	compiled = compiled.rule(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS), test{numberAt, allBits, unix.BPF_JGT, uint32(newest)})
	return compiled.ret(unix.SECCOMP_RET_ERRNO | uint32(*profile.DefaultErrnoRet)), nil
}

// argumentTests compares the low halves of arguments, which is all that the profile's calls read.
func argumentTests(args []specs.LinuxSeccompArg) ([]test, error) {
	var tests []test
	for _, arg := range args {
		at, value := argsAt+8*uint32(arg.Index), uint32(arg.Value)
		switch arg.Op {
		case specs.OpEqualTo:
			tests = append(tests, test{at, allBits, unix.BPF_JEQ, value})
		case specs.OpMaskedEqual:
			tests = append(tests, test{at, value, unix.BPF_JEQ, uint32(arg.ValueTwo)})
		case specs.OpLessThan:
			tests = append(tests, test{at, allBits, jumpLess, value})
		default:
			return nil, fmt.Errorf("comparison %s is not implemented", arg.Op)
		}
	}
	return tests, nil
}

const (
	allBits = ^uint32(0)
	// jumpLess is the comparison that classic BPF lacks. It is BPF_JGE with the branches swapped.
	jumpLess = 0xffff
)

// test holds when the word at offset, under the mask, compares to value as the jump says.
type test struct {
	offset, mask uint32
	jump         uint16
	value        uint32
}

func isCall(number int) test { return test{numberAt, allBits, unix.BPF_JEQ, uint32(number)} }

type program []unix.SockFilter

// rule adds instructions that return action if all the tests hold.
func (p program) rule(action uint32, tests ...test) program {
	for i, t := range tests {
		toNextRule := uint8(3*(len(tests)-1-i) + 1)
		jump := unix.SockFilter{Code: unix.BPF_JMP | t.jump | unix.BPF_K, K: t.value, Jf: toNextRule}
		if t.jump == jumpLess {
			jump = unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: t.value, Jt: toNextRule}
		}
		p = append(p,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: t.offset},
			unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask},
			jump)
	}
	return p.ret(action)
}

func (p program) ret(action uint32) program {
	return append(p, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
}

// install leaves no_new_privs unset where privilege allows, as Docker does.
func install(p program, flags uintptr) (result uintptr, err error) {
	attach := func() (uintptr, unix.Errno) {
		prog := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
		result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
		return result, errno
	}
	result, errno := attach()
	if errno == unix.EACCES {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return 0, err
		}
		result, errno = attach()
	}
	if errno != 0 {
		return 0, errno
	}
	return result, nil
}
