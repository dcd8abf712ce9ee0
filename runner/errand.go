package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"marex/jail"
	"marex/risk"
)

// errand is jailed work that no model asked for, such as an undo.
type errand struct {
	origin Origin
	tool   string
	args   any // marshalled for the record
	policy jail.Policy
	run    func(context.Context, *jail.Jail) (jail.Result, error)
}

// errand records the work, and does it if it could be recorded.
func (r *Runner) errand(ctx context.Context, e errand) error {
	args, err := json.Marshal(e.args)
	if err != nil {
		return err
	}
	f, err := r.takeOff(ctx, Call{Name: e.tool, Args: args, Origin: e.origin})
	if err != nil {
		return err
	}
	defer f.release()
	f.policy, f.intent.Level = e.policy, risk.Low
	if f.writes() {
		f.intent.Level, f.intent.DecidedBy = risk.Medium, ByUser
	}
	if err := f.clear(f.openJail()); err != nil {
		return err
	}
	ended, err := e.run(f.ctx, f.jail)
	f.land(f.commandOutcome(ended, err))
	return err
}

// capture returns what a command prints on stdout, under the policy that only reads the workspace.
func (r *Runner) capture(ctx context.Context, limit int, argv ...string) (printed []byte, err error) {
	run := func(ctx context.Context, open *jail.Jail) (jail.Result, error) {
		pipe, writer, err := outputPipe()
		if err != nil {
			return jail.Result{}, err
		}
		defer pipe.Close()
		process, err := open.Start(jail.Command{Args: argv, Stdout: writer})
		writer.Close()
		if err != nil {
			return jail.Result{}, err
		}
		defer context.AfterFunc(ctx, func() {
			process.Kill()
			pipe.Close()
		})()
		printed, err = io.ReadAll(io.LimitReader(pipe, int64(limit)+1))
		if err == nil && len(printed) > limit {
			err = fmt.Errorf("%s printed more than %d bytes", argv[0], limit)
		}
		if err != nil {
			process.Kill()
		}
		ended, waitErr := process.Wait()
		switch {
		case err != nil:
			return ended, err
		case waitErr == nil && ended.Status != 0:
			return ended, fmt.Errorf("%s: exit status %d", argv[0], ended.Status)
		}
		return ended, waitErr
	}
	err = r.errand(ctx, errand{origin: FromMarex, tool: execTool, args: execArgs{argv}, run: run})
	return printed, err
}
