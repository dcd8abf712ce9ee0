package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"marex/approvals"
	"marex/internal/config"
	"marex/internal/plain"
	"marex/risk"
)

// maxExplainLine holds the longest command even if JSON spells each of its bytes in six.
const maxExplainLine = 8 * risk.MaxCommandBytes

type explainCmd struct {
	JSON    bool    `help:"Print one JSON object."`
	Command *string `arg:"" optional:"" help:"Shell text, quoted as one argument. Without it, JSON lines are read from stdin."`
}

func (c *explainCmd) Help() string {
	return `The command is only read, never run.

Examples:
  marex explain 'git clean -fdx && make'
  marex explain --level auto --json 'npm test'
  echo '{"command": "ls"}' | marex explain`
}

type explanation struct {
	Level    risk.Level    `json:"level"`
	Decision risk.Decision `json:"decision"`
	// Reasons has a line of text for each of Findings.
	Reasons  []string      `json:"reasons"`
	Findings []risk.Reason `json:"findings"`
	// DecidedBy names the list that has overruled the permission level, if one has.
	DecidedBy approvals.Key `json:"decidedBy,omitempty"`
}

// explainer holds the settings and grants that decide.
type explainer struct {
	*config.Config
	standing approvals.Standing
}

func (c *explainCmd) Run(g *globals) error {
	settings, grants, err := g.grants()
	if err != nil {
		return err
	}
	cfg := explainer{settings, grants[0].Standing()}
	if c.Command == nil {
		return explainLines(os.Stdin, cfg)
	}
	assessment := risk.Command(*c.Command)
	e := cfg.explain(*c.Command, assessment)
	if c.JSON {
		return printExplanation(e)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "level:    %s\ndecision: %s (%s)\n", e.Level, e.Decision, cmp.Or(string(e.DecidedBy), "permission level "+string(cfg.PermissionLevel)))
	for _, reason := range e.Findings {
		fmt.Fprintf(&text, "\n  %-10s %s\n", reason.Level, plain.Line(reason.String()))
		if len(reason.Targets) > 0 {
			fmt.Fprintf(&text, "%13sat stake: %s\n", "", plain.Line(strings.Join(reason.Targets, ", ")))
		}
		if reason.Irreversible {
			fmt.Fprintf(&text, "%13sundo cannot take this back\n", "")
		}
	}
	for _, note := range assessment.Instead() {
		fmt.Fprintf(&text, "\n%s\n", note)
	}
	_, err = fmt.Print(text.String())
	return err
}

func (cfg explainer) explain(command string, a risk.Assessment) explanation {
	e := explanation{Level: a.Level, Decision: risk.Decide(a, cfg.PermissionLevel, cfg.DangerousCommands), Findings: a.Reasons}
	switch denied, _ := cfg.standing.Denies(command); {
	case denied != risk.Allow && e.Decision != risk.Block:
		e.Decision, e.DecidedBy = denied, approvals.CommandDeny
	case e.Decision == risk.Prompt && cfg.standing.Allows(command):
		e.Decision, e.DecidedBy = risk.Allow, approvals.CommandAllow
	}
	for _, reason := range a.Reasons {
		e.Reasons = append(e.Reasons, reason.String())
	}
	return e
}

func printExplanation(e explanation) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(e)
}

// explainLines answers each line as it arrives. A bad line gets a refusal for
// an answer, so that the answers stay in step with the lines.
func explainLines(input io.Reader, cfg explainer) error {
	lines := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxExplainLine+1)
	var status error
	for number := 1; ; number++ {
		command, err := readCommand(lines)
		var bad badLine
		switch {
		case errors.Is(err, io.EOF):
			return status
		case errors.Is(err, errBlankLine):
			continue
		case errors.As(err, &bad):
			problem := fmt.Sprintf("line %d %s", number, bad)
			notify(problem)
			status = exitStatus(statusError)
			err = printExplanation(cfg.explain("", risk.Refusal(problem)))
		case err == nil:
			err = printExplanation(cfg.explain(command, risk.Command(command)))
		}
		if err != nil {
			return err
		}
	}
}

var errBlankLine = errors.New("blank line")

// badLine says what is wrong with a line of input.
type badLine string

func (b badLine) Error() string { return string(b) }

func readCommand(lines *bufio.Reader) (string, error) {
	line, more, err := lines.ReadLine()
	if err != nil {
		return "", err
	}
	if more {
		for more {
			_, more, _ = lines.ReadLine()
		}
		return "", badLine(fmt.Sprintf("is longer than the limit of %d MiB", maxExplainLine>>20))
	}
	if strings.TrimSpace(string(line)) == "" {
		return "", errBlankLine
	}
	var row struct {
		Command *string `json:"command"`
	}
	if json.Unmarshal(line, &row) != nil || row.Command == nil {
		return "", badLine(`is not of the form {"command": "…"}`)
	}
	return *row.Command, nil
}
