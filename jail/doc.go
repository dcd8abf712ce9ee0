// Package jail runs commands in child processes that the Linux kernel confines
// to a workspace and to what a [Policy] adds. It knows nothing of agents.
//
// [Open] starts a warden, a second copy of the calling program that this
// package takes over before main runs. The warden stays warm, and starts each
// command under a Landlock ruleset and a seccomp filter of its own. It uses
// namespaces where the host allows them, and keeps the same promises without.
// Where it cannot keep them, Open fails: no command ever runs unconfined.
//
// A command can read the workspace, the system folders and the toolchains on
// PATH. It can write a private home and temp folder, and what its policy opens.
// It cannot read untracked .env files, arm a git directory, reach the network
// or the host's processes, see the host's environment, or outlive the jail.
//
// Not covered: a flaw in the kernel; what the user later runs from the
// workspace; and, in [ModeLandlock], the names and sizes of outside files.
package jail
