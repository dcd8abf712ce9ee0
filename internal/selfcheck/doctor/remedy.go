package doctor

import (
	"io/fs"
	"strings"
)

var lostWithoutSupervisor = []string{
	"Existing git directories are read-only, so nothing can be committed. A new one can be made with hooks in it.",
	"There is no undo, and results name no refused paths.",
	"A hidden file or a host's socket that appears during a call is covered only from the next call on.",
	"An approved path must exist, and an approved file cannot be replaced by a rename.",
	"Of the root-only files, only those in /etc are covered.",
	"Calls that run at the same time can use each other's proxy and approved ports.",
}

// namespacesRemedy names the first thing, in the order that a process meets them, which keeps
// namespaces from this one. It reads the kernel's settings from proc.
func namespacesRemedy(proc fs.FS) string {
	read := func(name string) string {
		text, _ := fs.ReadFile(proc, name) // a kernel that lacks a setting is not held back by it
		return strings.TrimSpace(string(text))
	}
	switch {
	case read("sys/user/max_user_namespaces") == "0":
		return "User namespaces are turned off. To turn them on: sudo sysctl user.max_user_namespaces=10000"
	case strings.Contains(read("self/status"), "\nSeccomp:\t2"):
		return "marex runs under a seccomp profile, as in a container. Namespaces take a profile that allows unshare, clone " +
			"and mount, which weakens the container itself."
	case read("sys/kernel/unprivileged_userns_clone") == "0":
		return "User namespaces are for root only. To allow them: sudo sysctl kernel.unprivileged_userns_clone=1"
	case read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces, as on Ubuntu 24.04. marex's .deb package has a profile that allows them " +
			"for /usr/bin/marex alone: install it, or if it is there, load it with: sudo apparmor_parser -r /etc/apparmor.d/marex"
	}
	return "Namespaces need a kernel with CONFIG_USER_NS, a process that is not in a chroot, a /proc with nothing mounted " +
		"over its files, and no security module that forbids them."
}
