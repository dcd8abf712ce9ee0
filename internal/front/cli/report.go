package cli

import (
	"encoding/json"
	"fmt"

	"marex/internal/plain"
	"marex/internal/records/summary"
)

type reportCmd struct {
	Session string `arg:"" optional:"" help:"The session; the start of an ID will do. The default is the latest."`
	JSON    bool   `help:"Print one JSON object, with every list in full."`
}

func (c *reportCmd) Help() string {
	return `The report has the prompts, the outcome, denials, files changed, hosts contacted, credentials used, refs pushed, approvals, tokens and cost.

Examples:
  marex report
  marex report >> "$GITHUB_STEP_SUMMARY"
  marex report 3f9c --json | jq .denials`
}

func (c *reportCmd) Run(g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	index, err := summary.Load(records)
	if err != nil {
		return err
	}
	sum, err := index.Summarize(c.Session)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(sum)
	}
	_, err = fmt.Print(sum.Markdown())
	return err
}

// printJSON prints a value as one line that is safe for a terminal.
func printJSON[T any](value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Println(plain.JSON(data))
	}
	return err
}
