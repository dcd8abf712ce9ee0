package testhost_test

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
)

func TestContainerMatchesDocker(t *testing.T) {
	testhost.Each(t, func(t *testing.T, place testhost.Place) {
		if (os.Getuid() == 0) != (place.User.Name == "root") {
			t.Errorf("uid %d in %s", os.Getuid(), place)
		}
		status, err := os.ReadFile("/proc/self/status")
		if err != nil {
			t.Fatal(err)
		}
		want := "CapEff:\t0000000000000000"
		if os.Getuid() == 0 {
			want = "CapEff:\t00000000a80425fb"
		}
		if !strings.Contains(string(status), want) {
			t.Errorf("want %q in\n%s", want, status)
		}
		for number, want := range map[uintptr]syscall.Errno{
			unix.SYS_UNSHARE: unix.EPERM, unix.SYS_MOUNT: unix.EPERM, unix.SYS_KCMP: unix.EPERM,
			unix.SYS_PIDFD_GETFD: unix.EPERM, unix.SYS_CLONE3: unix.ENOSYS, unix.SYS_OPENAT2: unix.EINVAL,
		} {
			if _, _, errno := unix.Syscall6(number, 0, 0, 0, 0, 0, 0); errno != want {
				t.Errorf("system call %d: %v, want %v", number, errno, want)
			}
		}
		if err := exec.Command("true").Run(); err != nil {
			t.Errorf("a plain child: %v", err)
		}
		namespaced := exec.Command("true")
		namespaced.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		if err := namespaced.Run(); !errors.Is(err, unix.EPERM) {
			t.Errorf("a child in a user namespace: %v, want EPERM", err)
		}
	}, testhost.Container())
}

func TestWithoutLandlock(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != unix.ENOSYS {
			t.Errorf("got %v, want ENOSYS", errno)
		}
	}, testhost.Native().WithoutLandlock(), testhost.Container().WithoutLandlock())
}

func TestWithListener(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		prog := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
		runtime.LockOSThread()
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			t.Fatal(err)
		}
		_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&prog)))
		if errno != unix.EBUSY {
			t.Errorf("got %v, want EBUSY", errno)
		}
	}, testhost.Native().WithListener())
}
