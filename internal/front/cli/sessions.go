package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"marex/internal/plain"
	"marex/internal/records/session"
	"marex/internal/records/store"
	"marex/internal/records/summary"
)

type sessionsCmd struct {
	JSON bool `help:"Print one JSON object for each session."`
}

func (c *sessionsCmd) Help() string {
	return `Examples:
  marex sessions
  marex --resume 3f9c
  marex report 3f9c
  marex sessions --json | jq -r .id`
}

func (c *sessionsCmd) Run(g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	lines, err := listSessions(records)
	switch {
	case err != nil:
		return err
	case len(lines) == 0:
		notify("this workspace has no sessions")
		return nil
	case !c.JSON:
		return printSessions(lines)
	}
	for _, line := range lines {
		if err := printJSON(line); err != nil {
			return err
		}
	}
	return nil
}

// sessionLine is a conversation, or the calls of an MCP client, which cannot be resumed.
type sessionLine struct {
	session.Info
	Outcome summary.Outcome `json:"outcome"`
	MCP     bool            `json:"mcp,omitempty"`
}

func listSessions(records *store.Store) ([]sessionLine, error) {
	infos, err := session.List(records)
	if err != nil {
		return nil, err
	}
	saved := map[string]session.Info{}
	for _, info := range infos {
		saved[info.ID] = info
	}
	index, err := summary.Load(records)
	if err != nil {
		return nil, err
	}
	var lines []sessionLine
	for _, row := range index.Select(func(id string) bool { return saved[id].ID != "" || strings.HasPrefix(id, summary.MCPPrefix) }) {
		if info, ok := saved[row.ID]; ok {
			lines = append(lines, sessionLine{Info: info, Outcome: row.Outcome})
		} else if row.Calls > 0 {
			lines = append(lines, sessionLine{session.Info{ID: row.ID, Started: row.Started, Updated: row.Updated, Signed: true}, row.Outcome, true})
		}
	}
	return lines, nil
}

func printSessions(infos []sessionLine) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tLAST USED\tTURNS\tOUTCOME\tFIRST PROMPT")
	for _, info := range infos {
		used, mark := "-", ""
		if !info.Updated.IsZero() {
			used = info.Updated.Local().Format("2006-01-02 15:04")
		}
		switch {
		case info.MCP:
			mark = "(MCP client)"
		case info.Problem != "":
			mark = "(unreadable) "
		case !info.Signed:
			mark = "(unsigned) "
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s%s\n", plain.Line(info.ID), used, info.Turns, info.Outcome, mark, plain.Line(cmp.Or(info.Problem, info.Title)))
	}
	return table.Flush()
}
