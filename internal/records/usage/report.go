package usage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"marex/internal/records/audit"
	"marex/internal/records/store"
)

// Report sums up a workspace's turns and tool calls. It is what `marex usage --json` prints.
type Report struct {
	Version   int    `json:"v"`
	Workspace string `json:"workspace"`
	Totals
	// Days are in the local time zone, oldest first. Models are in order of cost and then of
	// tokens, and Sessions in order of their last turn, newest first.
	Days     []Group `json:"days"`
	Models   []Group `json:"models"`
	Sessions []Group `json:"sessions"`
	// Tools are in order of calls.
	Tools []audit.ToolMetrics `json:"tools"`
	// SkippedLines counts the lines of usage.jsonl that are not turns.
	SkippedLines int64 `json:"skippedLines"`
}

// Totals is a sum of turns.
type Totals struct {
	Turns int64 `json:"turns"`
	Tokens
	LatencyMS int64 `json:"latencyMs"`
	// Cost covers only the PricedTurns.
	Cost        float64 `json:"cost"`
	PricedTurns int64   `json:"pricedTurns"`
	// UnpricedTurns counts the turns that used tokens of a model with no price.
	UnpricedTurns int64 `json:"unpricedTurns"`
	// Unreported counts the replies that came without usage. No other figure includes them.
	Unreported int64 `json:"unreportedReplies"`
}

// Group is the sum of the turns of one day, model or session.
type Group struct {
	Name string `json:"name"`
	Totals
	// Last is the time of the latest turn.
	Last time.Time `json:"last"`
}

// Load reads the workspace's usage and metrics. Where there are none it creates nothing.
func Load(s *store.Store) (*Report, error) {
	sums, err := sumUp(s)
	if err != nil {
		return nil, fmt.Errorf("read usage: %w", err)
	}
	tools, err := audit.Metrics(s)
	if err != nil {
		return nil, err
	}
	return &Report{
		Version:      version,
		Workspace:    s.Workspace(),
		Totals:       sums.all,
		Days:         sums.days.sorted(func(a, b Group) int { return cmp.Compare(a.Name, b.Name) }),
		Models:       sums.models.sorted(byCost),
		Sessions:     sums.sessions.sorted(func(a, b Group) int { return b.Last.Compare(a.Last) }),
		Tools:        tools,
		SkippedLines: sums.skipped,
	}, nil
}

func byCost(a, b Group) int {
	return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Input+b.Output, a.Input+a.Output))
}

func (t *Totals) add(turn *Turn) {
	one := Totals{Turns: 1, Tokens: turn.Tokens, LatencyMS: turn.LatencyMS, Unreported: turn.Unreported}
	switch {
	case turn.Cost != nil:
		one.Cost, one.PricedTurns = *turn.Cost, 1
	case turn.Reported():
		one.UnpricedTurns = 1
	}
	t.merge(one)
}

func (t *Totals) merge(other Totals) {
	t.Turns += other.Turns
	t.Add(other.Tokens)
	t.LatencyMS += other.LatencyMS
	t.Cost += other.Cost
	t.PricedTurns += other.PricedTurns
	t.UnpricedTurns += other.UnpricedTurns
	t.Unreported += other.Unreported
}

// tally is a report in the making.
type tally struct {
	all                    Totals
	days, models, sessions groups
	skipped                int64
}

func newTally() *tally { return &tally{days: groups{}, models: groups{}, sessions: groups{}} }

func (t *tally) add(turn *Turn) {
	t.all.add(turn)
	t.days.add(turn.Time.Local().Format(time.DateOnly), turn)
	t.models.add(turn.Model, turn)
	t.sessions.add(turn.Session, turn)
}

type groups map[string]*Group

func (g groups) add(name string, turn *Turn) {
	group := g[name]
	if group == nil {
		group = &Group{Name: name}
		g[name] = group
	}
	group.add(turn)
	if turn.Time.After(group.Last) {
		group.Last = turn.Time.UTC().Truncate(time.Millisecond)
	}
}

func (g groups) sorted(order func(a, b Group) int) []Group {
	list := make([]Group, 0, len(g))
	for _, group := range g {
		list = append(list, *group)
	}
	slices.SortFunc(list, func(a, b Group) int { return cmp.Or(order(a, b), cmp.Compare(a.Name, b.Name)) })
	return list
}
