package dashboard

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"marex/internal/records/usage"
)

// All lengths in a chart are percentages of its plot.

// bar is one day's or one model's tokens, as a stack of three segments.
type bar struct {
	usage.Group
	Segments []segment
	// X and Width place a day's column, and Label, if set, goes under it.
	X, Width float64
	Label    string
}

type segment struct {
	Class      string
	From, Size float64
}

// Top returns the far end of a segment, measured from the top of the plot.
func (s segment) Top() float64 { return 100 - s.From - s.Size }

// Middle returns the middle of a day's column.
func (b bar) Middle() float64 { return b.X + b.Width/2 }

// Total returns all the bar's tokens.
func (b bar) Total() int64 { return b.Input + b.Output }

func newBar(group usage.Group, scale int64) bar {
	b := bar{Group: group}
	cached := min(group.Cached, group.Input)
	from := 0.0
	for _, part := range [...]struct {
		class  string
		tokens int64
	}{{"cached", cached}, {"input", group.Input - cached}, {"output", group.Output}} {
		if size := percent(part.tokens, scale); size > 0 {
			b.Segments = append(b.Segments, segment{part.class, from, size})
			from += size
		}
	}
	return b
}

// modelBars takes the models with the largest first.
func modelBars(models []usage.Group) []bar {
	var bars []bar
	for _, model := range models {
		bars = append(bars, newBar(model, models[0].Input+models[0].Output))
	}
	return bars
}

type dayChart struct {
	// Span is the number of days shown, and one of Spans.
	Span  int
	Spans [3]int
	Bars  []bar
	Ticks []tick
}

type tick struct {
	Y      float64
	Tokens int64
}

// newDayChart shows the span of days that ends today or, if nothing was used in it, at the last day of use.
func newDayChart(days []usage.Group, span string, now time.Time) dayChart {
	chart := dayChart{Span: 30, Spans: [...]int{30, 90, 365}}
	for _, choice := range chart.Spans {
		if span == strconv.Itoa(choice) {
			chart.Span = choice
		}
	}
	if len(days) == 0 {
		return chart
	}
	// Days are counted in UTC, where each has a midnight.
	end := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC)
	if last, err := time.Parse(time.DateOnly, days[len(days)-1].Name); err == nil && !last.After(end.AddDate(0, 0, -chart.Span)) {
		end = last
	}
	first := end.AddDate(0, 0, 1-chart.Span)

	shown := map[string]usage.Group{}
	var highest int64
	for _, day := range days {
		if day.Name >= first.Format(time.DateOnly) && day.Name <= end.Format(time.DateOnly) {
			shown[day.Name] = day
			highest = max(highest, day.Input+day.Output)
		}
	}
	step := roundStep(highest / 4)
	lines := max((highest+step-1)/step, 1)
	for i := range lines + 1 {
		chart.Ticks = append(chart.Ticks, tick{100 - percent(i, lines), i * step})
	}
	slot := 100 / float64(chart.Span)
	for i := range chart.Span {
		date := first.AddDate(0, 0, i)
		b := newBar(shown[date.Format(time.DateOnly)], lines*step)
		b.X, b.Width = (float64(i)+0.15)*slot, 0.7*slot
		if (chart.Span-1-i)%(chart.Span/5) == 0 {
			b.Label = date.Format("2 Jan")
		}
		chart.Bars = append(chart.Bars, b)
	}
	return chart
}

// roundStep returns the least of 1, 2, 5, 10, 20, 50… that is at least n.
func roundStep(n int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, factor := range [...]int64{1, 2, 5} {
			if factor*power >= n {
				return factor * power
			}
		}
	}
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// short returns n to three figures, such as 12.3k.
func short(n int64) string {
	value := float64(n)
	for _, unit := range [...]string{"", "k", "M", "B"} {
		if math.Round(value) < 1000 {
			return fmt.Sprintf("%.3g%s", value, unit)
		}
		value /= 1000
	}
	return fmt.Sprintf("%.0fT", value)
}
