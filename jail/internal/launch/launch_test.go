package launch

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAWardenStartsNoOtherAhead(t *testing.T) {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = []string{WardenName}
	if StartAhead(); ahead.pending != nil {
		t.Error("it started one")
	}
}

// The package cannot import x/sys, so it spells these out.
func TestConstantsAreTheKernels(t *testing.T) {
	for i, pair := range [][2]int{
		{sysCloseRange, unix.SYS_CLOSE_RANGE},
		{sysLandlockRestrictSelf, unix.SYS_LANDLOCK_RESTRICT_SELF},
		{sysSeccomp, unix.SYS_SECCOMP},
		{sysExecveat, unix.SYS_EXECVEAT},
		{closeRangeUnshare, unix.CLOSE_RANGE_UNSHARE},
		{closeRangeCloexec, unix.CLOSE_RANGE_CLOEXEC},
		{prSetNoNewPrivs, unix.PR_SET_NO_NEW_PRIVS},
		{prCapAmbient, unix.PR_CAP_AMBIENT},
		{prCapAmbientRaise, unix.PR_CAP_AMBIENT_RAISE},
		{seccompSetModeFilter, unix.SECCOMP_SET_MODE_FILTER},
		{sigSetMask, unix.SIG_SETMASK},
		{rlimitLocks, unix.RLIMIT_LOCKS},
		{atEmptyPath, unix.AT_EMPTY_PATH},
		{capabilityVersion3, unix.LINUX_CAPABILITY_VERSION_3},
		{capChown, unix.CAP_CHOWN},
		{capDACOverride, unix.CAP_DAC_OVERRIDE},
		{capFowner, unix.CAP_FOWNER},
		{capSetPCap, unix.CAP_SETPCAP},
		{capNetBindService, unix.CAP_NET_BIND_SERVICE},
		{capNetAdmin, unix.CAP_NET_ADMIN},
		{capSysChroot, unix.CAP_SYS_CHROOT},
		{capSysPtrace, unix.CAP_SYS_PTRACE},
		{capSysAdmin, unix.CAP_SYS_ADMIN},
		{capLease, unix.CAP_LEASE},
	} {
		if pair[0] != pair[1] {
			t.Errorf("constant %d is %d, want %d", i, pair[0], pair[1])
		}
	}
}
