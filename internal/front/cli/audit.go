package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"marex/internal/plain"
	"marex/internal/records/audit"
	"marex/internal/records/summary"
	"marex/risk"
)

// listedPaths is how many changed paths a call shows without -v.
const listedPaths = 40

type auditCmd struct {
	List   auditListCmd   `cmd:"" default:"withargs" help:"List the calls. This is what 'marex audit' does by itself."`
	Verify auditVerifyCmd `cmd:"" help:"Check that no record was altered, removed or reordered."`
}

func (c *auditCmd) Help() string {
	return `Choose calls with --denied, --search, --session, --tool, --decision, --since and --until, and see more of each with -v or --json. 'marex audit list --help' describes these flags.

Examples:
  marex audit --since 2h
  marex audit --denied
  marex audit --search important.txt
  marex audit --tool Bash --decision block
  marex audit --session ID --json
  marex audit verify`
}

type auditListCmd struct {
	JSON     bool           `help:"Print the records themselves, as JSON Lines."`
	Verbose  bool           `short:"v" help:"Add the reasons for each rating, what the jail allowed, routine probes and every recorded path."`
	Denied   bool           `help:"Only calls that were refused, or were denied a path or a host while they ran."`
	Search   string         `placeholder:"TEXT" help:"Only calls with this text in their details or arguments, in any case."`
	Session  string         `placeholder:"ID" help:"Only calls of this session; the start of an ID will do."`
	Tool     string         `placeholder:"NAME" help:"Only calls of this tool."`
	Decision *risk.Decision `placeholder:"WORD" help:"Only calls that ran (allow), were refused (block) or were put to you (prompt)."`
	Since    string         `placeholder:"TIME" help:"Only calls from this time on: a date, a date and time, or an age such as 90m or 7d."`
	Until    string         `placeholder:"TIME" help:"Only calls before this time, or up to the end of this date."`

	filter audit.Filter
}

// Validate is called by kong.
func (c *auditListCmd) Validate() error {
	c.filter = audit.Filter{Session: c.Session, Tool: c.Tool, Decision: c.Decision, Denied: c.Denied, Text: c.Search}
	return c.filter.SetTimes(c.Since, c.Until, time.Now())
}

func (c *auditListCmd) Run(g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	var seen audit.Seen
	if c.JSON {
		seen, err = audit.Export(out, records, c.filter)
	} else {
		seen, err = audit.EachCall(records, c.filter, func(call *audit.Entry) error { return c.print(out, call) })
	}
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	if seen.Garbled > 0 {
		notify(summary.Damage(seen.Garbled))
	}
	if seen.Calls == 0 && !c.JSON {
		notify("no recorded call of this workspace matches")
	}
	return nil
}

func (c *auditListCmd) print(w io.Writer, call *audit.Entry) error {
	line := fmt.Sprintf("%s  %s  %s  %s", call.Time.Local().Format(time.DateTime), call.Level, call.Verdict(), call.Ending())
	if call.Outcome != nil && !call.Refused() {
		line += " in " + audit.Duration(call.Outcome.Duration)
	}
	if mark := call.Mark(); mark != "" {
		line += ", " + mark
	}
	if call.Own() {
		line += "  marex's own"
	}
	if call.Session != "" {
		line += "  session " + call.Session
	}
	text := plain.Line(line) + "\n  " + plain.Line(call.Tool+" "+audit.Clip(call.Subject(), 400)) + "\n"
	facts := call.Effects(listedPaths)
	if c.Verbose || c.Search != "" {
		facts = call.Effects(math.MaxInt)
	}
	if c.Verbose {
		facts = append(call.Grounds(), facts...)
	}
	for _, fact := range facts {
		text += "    " + fact.Label + ": " + plain.Line(audit.Clip(fact.Text, 400)) + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

type auditVerifyCmd struct{}

func (c *auditVerifyCmd) Help() string {
	return "The exit status is 0 when the log is as marex wrote it, and 1 when it is not."
}

func (c *auditVerifyCmd) Run(g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	verdict, err := audit.Verify(records)
	if err != nil {
		return err
	}
	if verdict.Unfinished {
		notify("the log ends in a record that was still being written when marex was stopped; the next call removes it")
	}
	for _, fault := range verdict.Faults {
		fmt.Println(plain.Line(fmt.Sprintf("%s: line %d: %s", verdict.Path, fault.Line, fault.Problem)))
	}
	if verdict.MoreFaults > 0 {
		fmt.Printf("and %d more\n", verdict.MoreFaults)
	}
	switch {
	case len(verdict.Faults) > 0:
		return withHint(errors.New("the audit log is not as marex wrote it"),
			fmt.Sprintf("to keep it as evidence and start a new one, move away both %s and %s", verdict.Path, verdict.HeadPath))
	case verdict.Records == 0:
		fmt.Println("ok: no calls are recorded for this workspace")
	default:
		fmt.Printf("ok: %s is intact\nrecords: %d\nlast hash: %s\n", plain.Line(verdict.Path), verdict.Records, verdict.Last)
	}
	return nil
}
