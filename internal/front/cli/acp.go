package cli

import (
	"context"
	"os"

	"marex/internal/app"
	"marex/internal/front/acp"
	"marex/internal/records/session"
)

type acpCmd struct{}

func (*acpCmd) Help() string {
	return `An editor starts this command, and names the workspace of each session. It shows the conversation and the prompts. Files and commands stay in marex's jail.

Examples:
  marex acp
  marex acp --level auto`
}

func (*acpCmd) Run(ctx context.Context, g *globals) error {
	ctx, stop := servingContext(ctx)
	defer stop()
	return acp.Serve(ctx, editorWorkspaces{*g}, os.Stdin, os.Stdout)
}

// editorWorkspaces treats each folder as if marex had been started there with the same flags.
type editorWorkspaces struct{ flags globals }

func (w editorWorkspaces) Open(dir string) (*app.Session, []string, error) {
	w.flags.current = dir
	host, err := w.flags.host()
	if err != nil {
		return nil, nil, err
	}
	return app.NewSession(host), append(host.Notices(), w.flags.repositoryNotices(host)...), nil
}

func (w editorWorkspaces) Sessions(dir string) ([]session.Info, error) {
	w.flags.current = dir
	records, err := w.flags.store()
	if err != nil {
		return nil, err
	}
	return session.List(records)
}
