package testhost

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	wrapperName = "marex-testhost"
	selfExe     = "/proc/self/exe"
	// statusNoPlace is the wrapper's exit status when it cannot set the place up.
	statusNoPlace = 99
)

// init runs locked to the main thread, which matters: filters, capabilities and
// the mount namespace are set on this thread alone, and exec then drops the others.
func init() {
	if len(os.Args) < 4 || os.Args[0] != wrapperName {
		return
	}
	// Tests that were started with & or nohup inherit these as ignored. exec resets a signal that is caught.
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	var place Place
	err := json.Unmarshal([]byte(os.Args[1]), &place)
	if err == nil {
		err = place.enter()
	}
	if err == nil {
		err = syscall.Exec(os.Args[2], os.Args[3:], os.Environ())
	}
	fmt.Fprintf(os.Stderr, "testhost: run %s as %s: %v\n", os.Args[2], place, err)
	os.Exit(statusNoPlace)
}

// enter takes the steps in an order in which each still has the privilege that it needs.
func (p Place) enter() error {
	if p.Host.Etc != "" {
		if err := overlayEtc(p.Host.Etc, p.Host.Volume); err != nil {
			return fmt.Errorf("lay %s over /etc: %w", p.Host.Etc, err)
		}
	}
	if err := p.Host.filter(); err != nil {
		return fmt.Errorf("install a seccomp filter: %w", err)
	}
	if p.Host.Docker && os.Getuid() == 0 {
		if err := keepDockerCapabilities(); err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	if p.User.UID == os.Getuid() {
		return nil
	}
	if err := syscall.Setgroups(nil); err != nil {
		return fmt.Errorf("setgroups: %w", err)
	}
	if err := syscall.Setgid(p.User.GID); err != nil {
		return fmt.Errorf("setgid: %w", err)
	}
	return os.NewSyscallError("setuid", syscall.Setuid(p.User.UID))
}

func overlayEtc(dir, volume string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Mount("overlay", "/etc", "overlay", unix.MS_RDONLY, "lowerdir="+dir+":/etc"); err != nil || volume == "" {
		return err
	}
	return unix.Mount(dir+"/"+volume, "/etc/"+volume, "", unix.MS_BIND, "")
}

// dockerCapabilities is the set that Docker gives a container by default.
var dockerCapabilities = []struct {
	name string
	bit  uint
}{
	{"CAP_CHOWN", unix.CAP_CHOWN},
	{"CAP_DAC_OVERRIDE", unix.CAP_DAC_OVERRIDE},
	{"CAP_FOWNER", unix.CAP_FOWNER},
	{"CAP_FSETID", unix.CAP_FSETID},
	{"CAP_KILL", unix.CAP_KILL},
	{"CAP_SETGID", unix.CAP_SETGID},
	{"CAP_SETUID", unix.CAP_SETUID},
	{"CAP_SETPCAP", unix.CAP_SETPCAP},
	{"CAP_NET_BIND_SERVICE", unix.CAP_NET_BIND_SERVICE},
	{"CAP_NET_RAW", unix.CAP_NET_RAW},
	{"CAP_SYS_CHROOT", unix.CAP_SYS_CHROOT},
	{"CAP_MKNOD", unix.CAP_MKNOD},
	{"CAP_AUDIT_WRITE", unix.CAP_AUDIT_WRITE},
	{"CAP_SETFCAP", unix.CAP_SETFCAP},
}

// keepDockerCapabilities shrinks the bounding set and empties the inheritable one.
// Root's capabilities after exec are the union of those two.
func keepDockerCapabilities() error {
	var keep uint64
	for _, capability := range dockerCapabilities {
		keep |= 1 << capability.bit
	}
	for bit := range uintptr(64) {
		if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, bit, 0, 0, 0); held != 1 || keep&(1<<bit) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, bit, 0, 0, 0); err != nil {
			return err
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return unix.Capset(&header, &sets[0])
}
