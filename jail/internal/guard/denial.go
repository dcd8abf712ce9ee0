package guard

// Rule names the reason for a denial.
type Rule string

// The rules; package jail documents them.
const (
	Outside      Rule = "outside"
	ReadOnly     Rule = "read-only"
	Hidden       Rule = "hidden"
	Git          Rule = "git"
	Protected    Rule = "protected"
	Sealed       Rule = "sealed"
	Network      Rule = "network"
	HostPort     Rule = "host-port"
	Socket       Rule = "socket"
	Process      Rule = "process"
	Sandbox      Rule = "sandbox"
	Irreversible Rule = "unkept"
)

// Denial is one thing that the jail refused.
type Denial struct {
	Rule Rule
	// Target is the absolute path, the address or the process id.
	Target string
	// Write reports whether a change was refused, rather than a read.
	Write bool
	// Detail, if any, narrows the reason, such as the config key at fault.
	Detail string
	// Shown, if set, says what a reader got in place of the file.
	Shown Shown
	// Scope, if set, is the protected file or folder that the user may let the command change after all.
	Scope string
}

// HomeFile is something that a command put in the jail's private home.
type HomeFile struct {
	Path string
	// Moved is set if it came from the workspace or an approved path, and is no longer there.
	Moved bool
}
