// Package testhost is test support. It runs a program as another user, and on imitations of other
// hosts, made from real seccomp filters and capability sets. The program under test takes no part:
// it meets the same refusals from the kernel as it would there.
//
// A test binary that imports this package doubles as the wrapper that sets a [Place] up and then
// executes the program.
package testhost

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"testing"
)

// Host describes how a machine differs from this one.
type Host struct {
	Name string
	// Docker applies Docker's default seccomp profile and capability set.
	Docker bool
	// Refuse makes the named system calls fail.
	Refuse map[string]syscall.Errno
	// Listener installs a seccomp listener, so that the program cannot have one of its own.
	Listener bool
	// Etc is a folder whose files are laid over /etc, in a new mount namespace. It needs root.
	Etc string
	// Volume names a folder in Etc that is also a mount of its own, as a container's volume is.
	Volume string
}

// Native is this machine as it is.
func Native() Host { return Host{Name: "native"} }

// Container is a stock Docker container.
func Container() Host { return Host{Name: "container", Docker: true} }

// WithoutLandlock is h with a kernel that was built without Landlock.
func (h Host) WithoutLandlock() Host {
	return h.Refusing("no-landlock", syscall.ENOSYS, "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self")
}

// WithoutMounts is h where a user namespace can be made, but nothing can be mounted in it.
func (h Host) WithoutMounts() Host {
	return h.Refusing("no-mounts", syscall.EPERM,
		"mount", "umount2", "pivot_root", "fsopen", "fsmount", "open_tree", "move_mount", "mount_setattr")
}

// WithListener is h under another program's seccomp listener, as on WSL2 with mirrored networking.
func (h Host) WithListener() Host {
	h.Name, h.Listener = h.Name+"+listener", true
	return h
}

// Refusing is h with further system calls that fail with errno. The label is added to its name.
func (h Host) Refusing(label string, errno syscall.Errno, calls ...string) Host {
	refuse := map[string]syscall.Errno{}
	maps.Copy(refuse, h.Refuse)
	for _, call := range calls {
		refuse[call] = errno
	}
	h.Name, h.Refuse = h.Name+"+"+label, refuse
	return h
}

// User is an account to run as.
type User struct {
	Name     string
	UID, GID int
}

// Self is the account that runs the tests.
func Self() User {
	if os.Getuid() == 0 {
		return User{Name: "root"}
	}
	return User{Name: "user", UID: os.Getuid(), GID: os.Getgid()}
}

// Ordinary is an account without privilege: [Self], or for root an id that no account has.
func Ordinary() User {
	if os.Getuid() != 0 {
		return Self()
	}
	for id := 61000; ; id++ {
		if _, err := user.LookupId(strconv.Itoa(id)); err != nil {
			return User{Name: "user", UID: id, GID: id}
		}
	}
}

// Place is a user on a host.
type Place struct {
	User User
	Host Host
}

// Here is the user who runs the tests, on this machine as it is.
func Here() Place { return Place{Self(), Native()} }

// Places returns each of the hosts, by default [Native] and [Container], with an ordinary user
// and, when the tests run as root, with root too.
func Places(hosts ...Host) []Place {
	if len(hosts) == 0 {
		hosts = []Host{Native(), Container()}
	}
	var places []Place
	for _, host := range hosts {
		if os.Getuid() == 0 {
			places = append(places, Place{Self(), host})
		}
		places = append(places, Place{Ordinary(), host})
	}
	return places
}

// String names the place, for a subtest.
func (p Place) String() string { return p.User.Name + "@" + p.Host.Name }

// Wrap changes cmd, which has not started, so that it runs in the place. The process keeps its id.
// The place's user must be able to execute cmd.Path, which may be /proc/self/exe.
func (p Place) Wrap(cmd *exec.Cmd) *exec.Cmd {
	spec, err := json.Marshal(p)
	if err != nil {
		cmd.Err = fmt.Errorf("describe %s: %w", p, err)
	}
	cmd.Args = append([]string{wrapperName, string(spec), cmd.Path}, cmd.Args...)
	cmd.Path = selfExe
	return cmd
}

// Lacks ends a test that needs something this machine does not have. It skips, or fails if CI is set.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Need calls [Lacks] unless all the programs are on PATH.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Lacks(t, program)
		}
	}
}
