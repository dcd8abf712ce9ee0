package helper

import (
	"os"
	"syscall"

	"marex/jail/internal/script"
)

// From linux/capability.h and linux/prctl.h.
const (
	capChown          = 0
	capDACOverride    = 1
	capFowner         = 3
	capSetPCap        = 8
	capNetBindService = 10
	capNetAdmin       = 12
	capSysChroot      = 18
	capSysPtrace      = 19
	capSysAdmin       = 21
	capLease          = 28

	capabilityVersion3 = 0x20080522
	prCapAmbient       = 47
	prCapAmbientRaise  = 2
)

// keepCapabilities carries what the warden needs in its own user namespace through exec.
func keepCapabilities(s *script.Script) {
	needed := []uintptr{capSysAdmin, capSysChroot, capNetAdmin, capSetPCap, capSysPtrace}
	if os.Geteuid() == 0 {
		needed = append(needed, capChown, capDACOverride, capFowner, capLease, capNetBindService)
	}
	const all = ^uint32(0)
	header, sets := &[2]uint32{capabilityVersion3}, &[6]uint32{all, all, all, all, all, all}
	s.Add("capset", syscall.SYS_CAPSET, script.Address(s, header), script.Address(s, sets))
	for _, capability := range needed {
		s.Add("keep a capability", syscall.SYS_PRCTL, prCapAmbient, prCapAmbientRaise, capability)
	}
}
