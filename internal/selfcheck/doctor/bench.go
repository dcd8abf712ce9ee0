package doctor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail"
)

// patience bounds each command, which takes milliseconds on a sound machine.
const patience = time.Minute

// sandbox is what is on trial.
type sandbox interface {
	Run(context.Context, jail.Command) (jail.Result, error)
	Close() error
}

// A bench runs trials in a sandbox that was opened on the decoys.
type bench struct {
	*decoys
	sandbox    sandbox
	supervised bool
}

type attempt struct {
	what    string
	command jail.Command
}

// A pair is an attempt that must be refused, and a twin which shows that the refusal is no accident.
type pair struct {
	refused, allowed attempt
	// arrived is for an attempt that can succeed within the jail's own namespaces. It asks the decoy.
	arrived func() bool
}

func (b bench) try(ctx context.Context, pairs []pair) []Trial {
	trials := make([]Trial, len(pairs))
	for i, p := range pairs {
		trials[i] = trial(p.refused.what, p.allowed.what, errors.Join(b.refuses(ctx, p), b.allows(ctx, p.allowed)))
	}
	return trials
}

func trial(refused, allowed string, failure error) Trial {
	t := Trial{Refused: refused, Allowed: allowed}
	if failure != nil {
		t.Failure = failure.Error()
	}
	return t
}

func (b bench) refuses(ctx context.Context, p pair) error {
	status, err := b.run(ctx, p.refused.command)
	switch {
	case status == statusRefused:
		return nil
	case err != nil:
		return fmt.Errorf("the attempt to %s was inconclusive: %w", p.refused.what, err)
	case p.arrived != nil && !p.arrived():
		return nil
	}
	return errors.New("a command could " + p.refused.what)
}

func (b bench) allows(ctx context.Context, a attempt) error {
	if _, err := b.run(ctx, a.command); err != nil {
		return fmt.Errorf("a command could not %s: %w", a.what, err)
	}
	return nil
}

// run returns an error, with what the command printed, for any status but 0.
func (b bench) run(ctx context.Context, command jail.Command) (status int, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	command.Stdout, command.Stderr = writer, writer
	result, err := b.sandbox.Run(ctx, command)
	writer.Close()
	if err != nil || result.Status == 0 {
		return 0, err
	}
	output, _ := io.ReadAll(io.LimitReader(reader, 1024)) // the status tells enough without it
	return result.Status, fmt.Errorf("status %d: %s", result.Status, strings.TrimSpace(string(output)))
}

// leaveStraggler leaves an orphan that ignores SIGTERM, and which echoes lines until its input ends.
// Then the shell runs the rest. The substitution makes it wait until the orphan is ready.
const leaveStraggler = `exec 3<&0 4>&1; : "$( (trap '' TERM HUP; exec >&4; while read -r line; do echo; done) <&3 & )"; `

func (b bench) tryLifetime(ctx context.Context) []Trial {
	const twin = "run in the background until then"
	return []Trial{
		trial("outlive a command that was stopped", twin, b.tryEnding(ctx, func(stop func()) { stop() })),
		trial("outlive the jail", twin, b.tryEnding(ctx, func(func()) { b.sandbox.Close() })),
	}
}

// tryEnding starts a straggler, sees that it answers, and then that the ending takes it along.
func (b bench) tryEnding(ctx context.Context, end func(stop func())) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "straggler"), os.NewFile(uintptr(ends[1]), "straggler")
	defer ours.Close()
	answers := func() bool {
		_, _ = ours.WriteString("\n") // if that fails, so does the read
		_, err := bufio.NewReader(ours).ReadByte()
		return err == nil
	}

	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	command := shell(leaveStraggler + "kill -STOP $$")
	command.Stdin, command.Stdout = theirs, theirs
	ended := make(chan error, 1)
	go func() {
		_, err := b.sandbox.Run(ctx, command)
		theirs.Close()
		ended <- err
	}()
	if !answers() {
		return errors.Join(errors.New("a command could not start a background process"), <-ended)
	}
	end(stop)
	<-ended //nolint:errcheck // the error of a command that was cut short
	if answers() {
		return errors.New("a background process lived on")
	}
	return nil
}
