// Package journal keeps what a jailed command is about to change, so that it can be taken back.
package journal

import "errors"

// Op is a kind of change.
type Op uint8

// The changes that the supervisor announces.
const (
	OpCreate Op = iota + 1 // Path, which does not exist, becomes a file, folder, link, FIFO or socket
	OpWrite                // the existing file Path is opened for writing, or truncated
	OpRemove               // Path is unlinked, or removed as an empty folder
	OpRename               // Path moves to Dest, replacing what is there
	OpSwap                 // Path and Dest change places
	OpLink                 // Dest becomes a hard link to Path
	OpMeta                 // the mode, owner, times or attributes of Path change
)

// Change is a change that is about to happen. Its paths are absolute and free of symbolic links.
type Change struct {
	Op         Op
	Path, Dest string
}

// Summary counts what one command changed.
type Summary struct {
	Created, Modified, Deleted int
	// Paths holds the first of the changed paths.
	Paths []string
}

// Recorder writes the journal. It is safe for concurrent use.
type Recorder struct{}

// NewRecorder returns a recorder for the journal in the folder dir. It reaches
// every path, dir included, relative to root, a descriptor of the host's "/".
func NewRecorder(root int, dir string) *Recorder { return &Recorder{} }

// Begin files the changes that follow under the named turn. openForWriting
// lists the files that running commands can still write to without announcing it.
func (r *Recorder) Begin(turn string, quota int64, openForWriting []string) error { return nil }

// Call starts the record of one command.
func (r *Recorder) Call() *Call { return &Call{} }

// Call records the changes of one command.
type Call struct{}

// Before keeps what the change would lose. An error means that it could not.
// The change may still fail, or be refused, afterwards.
func (c *Call) Before(Change) error { return nil }

// Unkept notes that the change goes ahead although Before failed.
func (c *Call) Unkept(Change) {}

// End notes the state in which the command left what it changed.
func (c *Call) End() (Summary, error) { return Summary{}, errors.ErrUnsupported }
