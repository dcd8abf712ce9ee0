package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"marex/internal/records/usage"
)

// All lengths in a chart are percentages of its plot.

// bar is one day's or one model's tokens or cost, as a stack of segments.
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

// measure is what a chart shows of each group.
type measure struct {
	// parts returns the segments of a bar, each with its value as its Size.
	parts func(usage.Totals) []segment
	// unit is the least step of the scale, and label writes a value on it.
	unit  float64
	label func(float64) string
}

func tokens() measure {
	return measure{unit: 1, label: func(n float64) string { return short(int64(n)) }, parts: func(t usage.Totals) []segment {
		cached := min(t.Cached, t.Input)
		return []segment{{"cached", 0, float64(cached)}, {"input", 0, float64(t.Input - cached)}, {"output", 0, float64(t.Output)}}
	}}
}

func cost() measure {
	return measure{unit: 1e-4, parts: func(t usage.Totals) []segment { return []segment{{"cost", 0, t.Cost}} }, label: func(n float64) string {
		if n >= 1000 {
			return short(int64(n))
		}
		return strconv.FormatFloat(n, 'g', 4, 64)
	}}
}

func (m measure) highest(groups []usage.Group) (highest float64) {
	for _, group := range groups {
		var total float64
		for _, part := range m.parts(group.Totals) {
			total += part.Size
		}
		highest = max(highest, total)
	}
	return highest
}

func (m measure) bar(group usage.Group, scale float64) bar {
	b := bar{Group: group}
	from := 0.0
	for _, part := range m.parts(group.Totals) {
		if part.Size > 0 {
			size := 100 * part.Size / scale
			b.Segments = append(b.Segments, segment{part.Class, from, size})
			from += size
		}
	}
	return b
}

func (m measure) bars(groups []usage.Group) []bar {
	var bars []bar
	scale := m.highest(groups)
	for _, group := range groups {
		bars = append(bars, m.bar(group, scale))
	}
	return bars
}

// period is the days that the charts show.
type period struct {
	// Span is the number of days, and one of Spans.
	Span  int
	Spans [3]int
	// Used holds the days that had any turns, the latest first.
	Used  []usage.Group
	first time.Time
}

// newPeriod returns the span of days that ends today or, if nothing was used in it, at the last day of use.
func newPeriod(days []usage.Group, span string, now time.Time) period {
	p := period{Span: 30, Spans: [...]int{30, 90, 365}}
	for _, choice := range p.Spans {
		if span == strconv.Itoa(choice) {
			p.Span = choice
		}
	}
	if len(days) == 0 {
		return p
	}
	// Days are counted in UTC, where each has a midnight.
	end := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC)
	if last, err := time.Parse(time.DateOnly, days[len(days)-1].Name); err == nil && !last.After(end.AddDate(0, 0, -p.Span)) {
		end = last
	}
	p.first = end.AddDate(0, 0, 1-p.Span)
	for _, day := range slices.Backward(days) {
		if day.Name >= p.first.Format(time.DateOnly) && day.Name <= end.Format(time.DateOnly) {
			p.Used = append(p.Used, day)
		}
	}
	return p
}

type dayChart struct {
	Title string
	Bars  []bar
	Ticks []tick
}

type tick struct {
	Y     float64
	Label string
}

// chart has no bars if there is nothing to show.
func (p period) chart(title string, m measure) dayChart {
	chart := dayChart{Title: title}
	highest := m.highest(p.Used)
	if highest == 0 {
		return chart
	}
	step := roundStep(highest/4, m.unit)
	lines := math.Ceil(highest / step)
	for i := 0.0; i <= lines; i++ {
		chart.Ticks = append(chart.Ticks, tick{100 - 100*i/lines, m.label(i * step)})
	}
	used := map[string]usage.Group{}
	for _, day := range p.Used {
		used[day.Name] = day
	}
	slot := 100 / float64(p.Span)
	for i := range p.Span {
		date := p.first.AddDate(0, 0, i)
		b := m.bar(used[date.Format(time.DateOnly)], lines*step)
		b.X, b.Width = (float64(i)+0.15)*slot, 0.7*slot
		if (p.Span-1-i)%(p.Span/5) == 0 {
			b.Label = date.Format("2 Jan")
		}
		chart.Bars = append(chart.Bars, b)
	}
	return chart
}

// roundStep returns the least of 1, 2, 5, 10, 20, 50… units that is at least n.
func roundStep(n, unit float64) float64 {
	for power := unit; ; power *= 10 {
		for _, factor := range [...]float64{1, 2, 5} {
			if factor*power >= n {
				return factor * power
			}
		}
	}
}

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
