package warden

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func capabilityHeader() *unix.CapUserHeader {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
}

// held returns the calling thread's first 32 effective capabilities.
func held() uint32 {
	var sets [2]unix.CapUserData
	if unix.Capget(capabilityHeader(), &sets[0]) != nil {
		return 0
	}
	return sets[0].Effective
}

func holds(capability uint) bool { return held()&(1<<capability) != 0 }

// dropCapabilities leaves a supervisor's thread what it needs to read a
// command's memory. Under root it also keeps the power over other users' files,
// within the policy, since containers often run as root in a checkout that is
// somebody else's. The command itself drops these too.
func dropCapabilities() error {
	if holds(unix.CAP_SETPCAP) {
		// The bounding set ends where the kernel's list does.
		for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
			capability++
		}
	}
	keep := uint32(1 << unix.CAP_SYS_PTRACE)
	if os.Geteuid() == 0 {
		keep |= 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	}
	keep &= held()
	sets := [2]unix.CapUserData{{Effective: keep, Permitted: keep}}
	if err := unix.Capset(capabilityHeader(), &sets[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return nil
}
