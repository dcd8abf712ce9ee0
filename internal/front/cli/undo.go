package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"marex/internal/plain"
	"marex/runner"
)

type diffCmd struct {
	Stat    bool     `help:"Count each file's changed lines instead of showing them."`
	All     bool     `help:"Show ignored files too, instead of a line for each folder."`
	Earlier bool     `help:"If the last turn or run changed nothing, show the last one that did."`
	Paths   []string `arg:"" optional:"" name:"path" help:"Show only these files or folders."`
}

func (*diffCmd) Help() string {
	return `The diff is in git's format, and covers the last turn or run that is not undone. It needs no repository.

Examples:
  marex diff
  marex diff --stat
  marex diff src README.md | less`
}

func (c *diffCmd) Run(ctx context.Context, g *globals) error {
	here, err := syscall.Getwd() // unlike $PWD, it holds no link
	if err != nil {
		return fmt.Errorf("find the current folder: %w", err)
	}
	options := runner.DiffOptions{Stat: c.Stat, All: c.All}
	for _, path := range c.Paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(here, path)
		}
		options.Paths = append(options.Paths, path)
	}
	return g.withRunner(func(r *runner.Runner) error {
		shown, err := r.DiffWith(ctx, options)
		when := shown.Started.Format(time.DateTime)
		switch {
		case errors.Is(err, runner.ErrNothingToUndo):
			notify("no turn or run has changed anything here that is not undone")
			return nil
		case shown.Earlier && !c.Earlier:
			notify("the last turn or run changed nothing; --earlier shows the one of " + when)
			return err
		case shown.Earlier:
			notify("this is the turn or run of " + when + "; those after it changed nothing")
		}
		diff := shown.Text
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

type undoCmd struct {
	confirmation
	Force bool `help:"Also restore files that have changed since. 'marex redo' brings those versions back."`
	Skip  bool `help:"Go on to the turn before one of which nothing can be restored now."`
}

func (*undoCmd) Help() string {
	return `It shows what would change, and asks. Files that you have changed since, or that a program has open for writing, are left alone and named, and the next undo tries them again. Repeat it to go further back. If it is interrupted, run it again.

Examples:
  marex undo
  marex undo --yes`
}

func (c *undoCmd) Run(ctx context.Context, g *globals) error {
	return g.withRunner(func(r *runner.Runner) error {
		err := c.restore(ctx, r, func(ctx context.Context) (runner.Restoration, error) {
			return r.PlanUndoWith(ctx, runner.UndoOptions{Force: c.Force, Skip: c.Skip})
		})
		if errors.Is(err, runner.ErrAllLeft) {
			return withHint(err, "it is kept for another try; 'marex undo --skip' goes on to the turn before it")
		}
		return err
	})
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
		fmt.Print(plain.Text(plan.Text))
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
