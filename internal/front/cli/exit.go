package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/alecthomas/kong"

	"marex/internal/plain"
)

const (
	statusError = 1
	statusUsage = 2
	// statusOwnFailure stands for both in `marex run`, where the low numbers are the command's.
	statusOwnFailure = 125
)

// exitStatus is returned by a command that has said all it has to say, and must exit with this status.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// hinter is an error that knows what the user can do about it.
type hinter interface{ Hint() string }

type hinted struct {
	error
	hint string
}

func (h hinted) Hint() string  { return h.hint }
func (h hinted) Unwrap() error { return h.error }

// withHint adds a line that says what to do about err.
func withHint(err error, hint string) error { return hinted{err, hint} }

// failureStatus returns the status with which the selected command reports a failure of marex's own.
func failureStatus(parsed *kong.Context, usual int) int {
	if parsed != nil && parsed.Selected() != nil && parsed.Selected().Name == "run" {
		return statusOwnFailure
	}
	return usual
}

// report prints err and its hint, and returns the exit status: failure, unless err is nil or names one.
func report(w io.Writer, err error, failure int) int {
	if err == nil {
		return 0
	}
	var status exitStatus
	if errors.As(err, &status) {
		return int(status)
	}
	fmt.Fprintln(w, "marex:", plain.Text(err.Error()))
	var h hinter
	if errors.As(err, &h) {
		fmt.Fprintln(w, "hint:", plain.Text(h.Hint()))
	}
	return failure
}

// notify prints notices on stderr.
func notify(notices ...string) {
	for _, notice := range notices {
		fmt.Fprintln(os.Stderr, "marex:", plain.Text(notice))
	}
}
