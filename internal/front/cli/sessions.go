package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"

	"marex/internal/plain"
	"marex/internal/records/session"
)

type sessionsCmd struct {
	JSON bool `help:"Print one JSON object for each session."`
}

func (c *sessionsCmd) Help() string {
	return `Examples:
  marex sessions
  marex --resume 3f9c
  marex sessions --json | jq -r .id`
}

func (c *sessionsCmd) Run(g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	infos, err := session.List(records)
	switch {
	case err != nil:
		return err
	case len(infos) == 0:
		notify("this workspace has no sessions")
		return nil
	case !c.JSON:
		return printSessions(infos)
	}
	for _, info := range infos {
		if err := json.NewEncoder(os.Stdout).Encode(info); err != nil {
			return err
		}
	}
	return nil
}

func printSessions(infos []session.Info) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tLAST USED\tTURNS\tFIRST PROMPT")
	for _, info := range infos {
		used, mark := "-", ""
		if !info.Updated.IsZero() {
			used = info.Updated.Local().Format("2006-01-02 15:04")
		}
		if info.Problem != "" {
			mark = "(unreadable) "
		} else if !info.Signed {
			mark = "(unsigned) "
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s%s\n", plain.Line(info.ID), used, info.Turns, mark, plain.Line(cmp.Or(info.Problem, info.Title)))
	}
	return table.Flush()
}
