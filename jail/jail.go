// Package jail runs commands in child processes that the kernel confines.
package jail

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
)

var (
	// ErrUnavailable is wrapped by the error of Open on a host that cannot keep the jail's promises.
	ErrUnavailable = errors.New("the jail cannot start")
	// ErrDied is wrapped by errors from a jail whose warden has gone. Close it and open another.
	ErrDied = errors.New("the jail has died")
	// ErrNotFound is wrapped by the error of Start when there is no such program.
	ErrNotFound = errors.New("command not found")
	// ErrNotExecutable is wrapped by the error of Start when the program cannot be run.
	ErrNotExecutable = errors.New("cannot execute")
)

// Jail is a warm sandbox. It is safe for concurrent use.
type Jail struct{}

// Open starts a jail in the strongest mode that the host allows.
func Open(Config) (*Jail, error) { return nil, ErrUnavailable }

// LandlockABI returns the kernel's Landlock version, or 0 without Landlock.
func LandlockABI() int { return 0 }

// Status describes the jail.
func (j *Jail) Status() Status { return Status{Mode: ModeNone} }

// Start starts a command.
func (j *Jail) Start(Command) (*Process, error) { return nil, ErrUnavailable }

// Run starts a command and waits for it. It kills the command when ctx ends.
func (j *Jail) Run(context.Context, Command) (Result, error) { return Result{}, ErrUnavailable }

// Check returns the denial that a command under the policy would meet when it
// reads, or writes, the absolute and link-free path; nil if none. It does not touch the path's content.
func (j *Jail) Check(policy Policy, path string, write bool) *Denial { return &Denial{} }

// BeginTurn files the changes that follow under the named turn of the journal,
// which keeps at most quota bytes.
func (j *Jail) BeginTurn(turn string, quota int64) error { return ErrUnavailable }

// Terminal makes a pseudo-terminal that belongs to the jail.
func (j *Jail) Terminal() (master, slave *os.File, err error) { return nil, nil, ErrUnavailable }

// Publish shows a port of the jail's loopback on the host's loopback, until the jail closes.
func (j *Jail) Publish(port uint16) error { return net.ErrClosed }

// Done is closed when the jail has died or been closed.
func (j *Jail) Done() <-chan struct{} { return nil }

// Close ends every process of the jail.
func (j *Jail) Close() error { return nil }

// Process is a running command.
type Process struct{}

// Wait returns once the command has exited and all that it started has been killed.
func (p *Process) Wait() (Result, error) { return Result{}, ErrUnavailable }

// Signal sends a signal to the command's process group.
func (p *Process) Signal(syscall.Signal) error { return ErrUnavailable }

// Kill ends the command and all that it started.
func (p *Process) Kill() {}

// TempName returns the name beside path that shares its permissions, for
// writing a file under and then renaming it into place.
func TempName(path string) string { return path + ".marex-tmp" }

// OpenAll, called inside the jail, opens the named regular files of one folder for reading, in one
// exchange with the supervisor. It returns a descriptor for each, or -1 where the file is hidden, a link,
// not regular or unreadable.
func OpenAll(dir string, names []string) ([]int, error) { return nil, ErrUnavailable }
