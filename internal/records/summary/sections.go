package summary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"marex/approvals"
	"marex/internal/records/audit"
	"marex/internal/records/usage"
	"marex/runner"
)

// Section is one list of a summary, in the words that both the report and the dashboard show.
type Section struct {
	Title string
	Items []Item
	// LeftOut says, in a sentence each, what the list lacks.
	LeftOut []string
}

// Item is a line of a section. Label and Note are marex's words. Text, Detail and Call may be a model's or a tool's.
type Item struct {
	Label, Text, Note, Detail, Call string
	// Alarming marks what was refused, destroyed or overwritten.
	Alarming bool
}

// section shows the first items of a list.
func section[T any](title string, list []T, limit int, show func(T) Item) Section {
	s := Section{Title: title}
	for _, value := range list[:min(len(list), limit)] {
		s.Items = append(s.Items, show(value))
	}
	if len(list) > limit {
		s.LeftOut = []string{Plural(int64(len(list)-limit), "more entry is", "more entries are") + " not shown: marex report --json lists all."}
	}
	return s
}

// Sections returns the summary's lists, each with at most limit items.
func (s *Summary) Sections(limit int) []Section {
	shown := slices.Clone(s.Files)
	slices.SortFunc(shown[:min(len(shown), limit)], func(a, b audit.File) int { return cmp.Or(byChange(a, b), cmp.Compare(a.Path, b.Path)) })
	files := section("Files changed", shown, limit, func(f audit.File) Item {
		return Item{Label: string(f.Change), Text: f.Path, Alarming: f.Change == audit.Deleted}
	})
	if s.UnlistedChanges > 0 {
		files.LeftOut = append(files.LeftOut, Plural(int64(s.UnlistedChanges), "more change is", "more changes are")+" counted in the audit log, but not named.")
	}
	denials := section("Denials", s.Denials, limit, func(d Denial) Item {
		return Item{Label: d.Access, Text: d.Target, Note: "(" + d.Reason + ")", Detail: d.Detail, Call: d.Call.String(), Alarming: true}
	})
	if s.UnlistedDenials > 0 {
		denials.LeftOut = append(denials.LeftOut, Plural(int64(s.UnlistedDenials), "more denial is", "more denials are")+" counted in the audit log, but not named.")
	}
	return []Section{
		denials,
		section("Refused calls", s.Refusals, limit, func(r Refusal) Item {
			return Item{Label: "refused", Text: r.Call.String(), Note: strings.TrimPrefix(r.Verdict, "block ") + ":", Detail: r.Reason, Alarming: true}
		}),
		files,
		section("Hosts contacted", s.Hosts, limit, func(host string) Item { return Item{Text: host} }),
		section("Credentials used", s.Credentials, limit, func(use runner.CredentialUse) Item {
			return Item{Text: use.Name, Note: "for", Detail: audit.RequestText(use)}
		}),
		section("Refs pushed", s.Pushes, limit, func(push runner.Push) Item {
			return Item{Label: audit.PushKind(push), Text: push.Ref, Note: audit.PushRange(push) + ", on", Detail: push.Remote, Alarming: push.Forced || push.Deleted}
		}),
		section("Approvals", s.Approvals, limit, Approval.item),
	}
}

func (c CallName) String() string { return c.Tool + " " + c.Subject }

func (a Approval) item() Item {
	item := Item{Label: string(a.Ending), Text: a.Subject, Call: a.Call.String()}
	switch a.Ending {
	case approvals.AllowedOnce, approvals.AllowedAlways:
		item.Label = "allowed " + item.Label
	case approvals.Granted:
		item.Label = "granted earlier"
	case approvals.TimedOut:
		item.Label = "timed out"
	case approvals.Unattended:
		item.Label = "nobody to ask"
	}
	item.Alarming = !approvals.Verdict{Ending: a.Ending}.Allowed()
	switch {
	case a.Kind == approvals.KindTool:
		item.Text, item.Call = item.Call, ""
	case a.Write:
		item.Note = "(" + string(a.Kind) + ", to write)"
	default:
		item.Note = "(" + string(a.Kind) + ")"
	}
	return item
}

// Caveats says, in a sentence each, where the summary may be incomplete or untrue.
func (s *Summary) Caveats() []string {
	var caveats []string
	if s.Unsigned {
		caveats = append(caveats, "The conversation was not signed on this machine, or has been changed: its prompts and outcomes may be false.")
	}
	if len(s.Turns) == 0 && !s.MCP() {
		caveats = append(caveats, "The conversation was not saved, or cannot be read, so its prompts are unknown.")
	}
	if s.UnendedCalls > 0 {
		caveats = append(caveats, Plural(s.UnendedCalls, "call has", "calls have")+" no outcome. What such a call changed, contacted or was denied is not recorded.")
	}
	if s.DamagedLines > 0 {
		caveats = append(caveats, Damage(s.DamagedLines))
	}
	if s.UsageError != "" {
		caveats = append(caveats, "The usage cannot be read, so tokens and cost are missing: marex usage says why.")
	}
	return append(caveats, s.Usage.Gaps()...)
}

// Damage says that lines of the audit log were left out.
func Damage(lines int64) string {
	return Plural(lines, "damaged line of the audit log was", "damaged lines of the audit log were") + " left out: run marex audit verify."
}

// Plural returns the number with the words that fit it.
func Plural(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return usage.Count(n) + " " + many
}

// TokensText returns the session's tokens in words.
func (s *Summary) TokensText() string {
	switch u := s.Usage; {
	case u.Reported():
		return fmt.Sprintf("%s input (%s cached), %s output", usage.Count(u.Input), usage.Count(u.Cached), usage.Count(u.Output))
	case u.Unreported > 0:
		return "not reported"
	case s.MCP():
		return "unknown, since the MCP client talks to the model"
	}
	return "none recorded"
}

// CostText returns the session's cost, or why there is none.
func (s *Summary) CostText() string {
	switch u := s.Usage; {
	case u.PricedTurns == 0 && u.UnpricedTurns > 0:
		return "unknown, since the model had no price"
	case u.Turns == 0:
		return "none recorded"
	}
	return s.Usage.CostText()
}
