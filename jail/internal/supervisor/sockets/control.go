package sockets

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/notify"
)

// readControl copies a send's control messages, with the supervisor's own numbers for passed descriptors.
func readControl(r *notify.Request, s socket, h header) (control []byte, err error) {
	raw := make([]byte, h.controlSize)
	if err := r.Read(h.control, raw); err != nil {
		return nil, err
	}
	for len(raw) >= unix.SizeofCmsghdr {
		size := binary.NativeEndian.Uint64(raw)
		if size < unix.SizeofCmsghdr || size > uint64(len(raw)) {
			return nil, unix.EINVAL
		}
		item, data := raw[:size], raw[unix.SizeofCmsghdr:size]
		raw = raw[min(unix.CmsgSpace(len(data)), len(raw)):]
		switch level, kind := intAt(item, 8), intAt(item, 12); {
		case level == unix.SOL_SOCKET && kind == unix.SCM_RIGHTS:
			for i := 0; i+4 <= len(data); i += 4 {
				fd, err := borrow(r, intAt(data, i))
				if err != nil {
					return nil, err
				}
				binary.NativeEndian.PutUint32(data[i:], uint32(fd))
			}
		case level == unix.SOL_SOCKET && kind == unix.SCM_CREDENTIALS:
			// Only the caller itself could send its process id, so the receiver gets the warden's.
			if len(data) != unix.SizeofUcred {
				return nil, unix.EINVAL
			} else if intAt(data, 0) != r.PID() || intAt(data, 4) != unix.Getuid() || intAt(data, 8) != unix.Getgid() {
				return nil, unix.EPERM
			}
			continue
		case s.isInternet() && !keepsRoute(level, kind, data):
			return nil, unix.EPERM
		}
		control = append(append(control, item...), make([]byte, unix.CmsgSpace(len(data))-len(item))...)
	}
	return control, nil
}

func intAt(data []byte, offset int) int { return int(int32(binary.NativeEndian.Uint32(data[offset:]))) }

// keepsRoute lists the control messages that cannot send a packet elsewhere than to its checked address.
func keepsRoute(level, kind int, data []byte) bool {
	onLoopback := func(offset int) bool { return len(data) >= offset+4 && uint(intAt(data, offset)) <= loopbackIndex }
	switch level {
	case unix.SOL_SOCKET:
		return slices.Contains([]int{unix.SO_TIMESTAMPING_OLD, unix.SO_TIMESTAMPING_NEW, unix.SCM_TXTIME}, kind)
	case unix.SOL_IP:
		return kind == unix.IP_TOS || kind == unix.IP_TTL || kind == unix.IP_PKTINFO && onLoopback(0)
	case unix.SOL_IPV6:
		return slices.Contains([]int{unix.IPV6_HOPLIMIT, unix.IPV6_TCLASS, unix.IPV6_DONTFRAG}, kind) || kind == unix.IPV6_PKTINFO && onLoopback(16)
	}
	return level == unix.SOL_UDP
}
