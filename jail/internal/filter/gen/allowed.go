//go:build seccompgen

package main

import seccomp "github.com/seccomp/libseccomp-golang"

// wardenOnly are the calls that the warden needs and no command gets.
const wardenOnly = `setns mount open_tree move_mount mount_setattr fsopen fsconfig fsmount pidfd_getfd`

// allowed is every call that exists in the jail. Among the absent: io_uring,
// bpf, keyrings, perf, userfaultfd, file handles, fanotify, message queues,
// modules, the clock setters, and clone3, whose flags a filter cannot read.
var allowed = []rule{
	// Descriptors.
	on(`read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
		dup dup2 dup3 pipe pipe2 fcntl flock ioctl fsync fdatasync sync syncfs sync_file_range ftruncate fallocate
		fadvise64 readahead sendfile splice tee vmsplice copy_file_range getdents getdents64 memfd_create
		io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents`, seccomp.ActAllow),
	// Waiting.
	on(`poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
		eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime futex futex_waitv
		inotify_init inotify_init1 inotify_add_watch inotify_rm_watch`, seccomp.ActAllow),
	// Looking at paths.
	on(`stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
		getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr getcwd chdir fchdir umask`, seccomp.ActAllow),
	on(opens+" openat2 "+changes, seccomp.ActAllow),
	// Memory.
	on(`brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall membarrier
		mbind get_mempolicy set_mempolicy pkey_alloc pkey_free pkey_mprotect`, seccomp.ActAllow),
	// Processes. Landlock keeps ptrace and its kin inside one command.
	on(`clone fork vfork execve execveat exit exit_group wait4 waitid set_tid_address set_robust_list rseq
		arch_prctl prctl personality getpid getppid gettid getpgid getpgrp getsid setpgid setsid pidfd_open
		getrlimit setrlimit prlimit64 getrusage getpriority setpriority ioprio_get ioprio_set getcpu sched_yield
		sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler sched_setscheduler
		sched_getattr sched_setattr sched_get_priority_max sched_get_priority_min sched_rr_get_interval
		ptrace process_vm_readv process_vm_writev`, seccomp.ActAllow),
	// Identity, which cannot change without capabilities, and further confinement.
	on(`getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid setresuid
		setresgid setfsuid setfsgid setgroups capget capset
		seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self`, seccomp.ActAllow),
	// Signals.
	on(`rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack pause
		restart_syscall kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal`, seccomp.ActAllow),
	// Time and the machine.
	on(`time times gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer
		timer_create timer_settime timer_gettime timer_getoverrun timer_delete uname sysinfo getrandom`, seccomp.ActAllow),
	// Sockets.
	on(`socket socketpair bind listen connect accept accept4 shutdown getsockname getpeername getsockopt
		setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg`, seccomp.ActAllow),
	on(systemV+" shmdt", seccomp.ActAllow),
	on("unshare "+wardenOnly, seccomp.ActAllow),
}
