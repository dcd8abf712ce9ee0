package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"marex/internal/plain"
	"marex/runner"
)

type diffCmd struct{}

func (*diffCmd) Help() string {
	return `The diff is in git's format, and covers the turn that 'marex undo' would take back. It needs no repository.

Examples:
  marex diff
  marex diff | less`
}

func (*diffCmd) Run(ctx context.Context, g *globals) error {
	return g.withRunner(func(r *runner.Runner) error {
		diff, err := r.Diff(ctx)
		if errors.Is(err, runner.ErrNothingToUndo) {
			notify("no turn or run has changed anything here that is not undone")
			return nil
		}
		// In a pipe, CRLF and legacy encodings stay as they are, so that the patch applies.
		text := strings.ToValidUTF8(diff, "")
		if term.IsTerminal(int(os.Stdout.Fd())) || plain.Text(text) != strings.ReplaceAll(text, "\r\n", "\n") {
			diff = plain.Text(diff)
		}
		fmt.Print(diff)
		return err
	})
}

// confirmation is the flag that undo and redo share.
type confirmation struct {
	Yes bool `short:"y" help:"Do not ask first."`
}

type undoCmd struct{ confirmation }

func (*undoCmd) Help() string {
	return `It shows what would change, and asks. Files that you have changed since are left alone and named. Repeat it to go further back. If it is interrupted, run it again.

Examples:
  marex undo
  marex undo --yes`
}

func (c *undoCmd) Run(ctx context.Context, g *globals) error {
	return g.withRunner(func(r *runner.Runner) error { return c.restore(ctx, r, r.PlanUndo) })
}

type redoCmd struct{ confirmation }

func (*redoCmd) Help() string {
	return `It reverses the last 'marex undo', unless a turn or run has changed something since.

Examples:
  marex redo
  marex redo --yes`
}

func (c *redoCmd) Run(ctx context.Context, g *globals) error {
	return g.withRunner(func(r *runner.Runner) error { return c.restore(ctx, r, r.PlanRedo) })
}

func (c confirmation) restore(ctx context.Context, r *runner.Runner, preview func(context.Context) (runner.Restoration, error)) error {
	plan, err := preview(ctx)
	if err != nil {
		return err
	}
	if !c.Yes {
		fmt.Print(plain.Text(plan.Text))
		fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
		answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
		if err != nil || !term.IsTerminal(int(os.Stdin.Fd())) {
			fmt.Fprintln(os.Stderr)
		}
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return withHint(errors.New("nothing was changed"), "--yes goes ahead without asking")
		}
	}
	done, err := r.Restore(ctx, plan)
	fmt.Print(plain.Text(done.Text))
	return err
}

// withRunner calls use with the workspace's runner, and closes it.
func (g *globals) withRunner(use func(*runner.Runner) error) error {
	host, err := g.host()
	if err != nil {
		return err
	}
	return errors.Join(use(host.Runner), host.Close())
}
