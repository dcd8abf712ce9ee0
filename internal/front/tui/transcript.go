package tui

import (
	"fmt"
	"strings"

	"marex/internal/agent"
	"marex/internal/front/tui/markdown"
	"marex/internal/front/tui/styled"
)

// margin indents all that a model or a tool says. The first columns are for marex's own marks.
const margin = "  "

// transcript turns the agent's events into rows, and holds them until they are printed.
type transcript struct {
	width     int
	unprinted []string

	reply    markdown.Stream
	streamed bool // the reply in progress has come as deltas
	replying bool // some of its rows have been added
	thinking tail
	running  []*call
	todos    []agent.Todo
	last     *call // the latest to have ended
	compact  bool  // the last block is a call of one row, which the next call may follow without a gap
}

func (t *transcript) add(rows ...string) { t.unprinted = append(t.unprinted, rows...) }

// block adds rows after a gap.
func (t *transcript) block(rows ...string) {
	t.add("")
	t.add(rows...)
	t.compact = false
}

// take returns the next rows to print: at most n, but at least one.
func (t *transcript) take(n int) string {
	n = min(max(n, 1), len(t.unprinted))
	text := strings.Join(t.unprinted[:n], "\n")
	if t.unprinted = t.unprinted[n:]; len(t.unprinted) == 0 {
		t.unprinted = nil
	}
	return text
}

// inner is the width of text beside the margin.
func (t *transcript) inner() int { return t.width - len(margin) }

func (t *transcript) marked(mark string, spans ...styled.Span) {
	t.block(styled.Hang(mark, styled.Wrap(t.inner(), spans...))...)
}

// echo shows what the user entered.
func (t *transcript) echo(text string) { t.marked(promptMark(), styled.Bold.Of(text)) }

// say shows a message of marex's own.
func (t *transcript) say(text string) { t.marked(margin, styled.Normal.Of(text)) }

func (t *transcript) notice(texts ...string) {
	for _, text := range texts {
		if text != "" {
			t.marked(styled.Magenta.Paint("! "), styled.Normal.Of(text))
		}
	}
}

func (t *transcript) fail(text string) { t.marked(styled.Red.Paint("✗ "), styled.Red.Of(text)) }

// show takes the next event, live or from a session's log.
func (t *transcript) show(e agent.Event) {
	switch e.Kind {
	case agent.TurnStart, agent.Steered:
		t.closeReply()
		t.echo(e.Text)
	case agent.ReasoningDelta:
		t.thinking.add(e.Text)
	case agent.TextDelta:
		t.streamed, t.thinking = true, ""
		t.addReply(t.reply.Write(e.Text, t.inner()))
	case agent.Reply:
		if !t.streamed && e.Message != nil {
			t.addReply(t.reply.Write(e.Message.Text(), t.inner()))
		}
		t.closeReply()
		t.streamed = false
	case agent.Retry:
		t.closeReply()
		t.streamed = false
		t.notice(e.Text)
	case agent.Notice, agent.Compacted:
		t.notice(from(e.Agent) + e.Text)
	case agent.Checklist:
		t.showChecklist(e.Todos)
	case agent.ToolStart, agent.ToolOutput, agent.ToolEnd:
		t.showCall(e)
	case agent.TurnEnd:
		if e.Summary != nil {
			t.end(*e.Summary)
		}
	case agent.Rewound:
		t.todos = nil
		t.notice("A turn was undone here.")
	}
}

// end closes a turn.
func (t *transcript) end(summary agent.Summary) {
	t.closeReply()
	t.streamed, t.running = false, nil
	switch {
	case summary.Unanswered:
		t.notice("Nobody answered, so the agent waits for you. Tell it to try again, or what to do instead.")
	case summary.Outcome == agent.Interrupted:
		t.notice("Interrupted.")
	case summary.Outcome == agent.Failed:
		t.fail(summary.Error)
	}
}

func (t *transcript) addReply(rows []string) {
	if len(rows) > 0 && !t.replying {
		t.block()
		t.replying = true
	}
	t.add(styled.Hang(margin, rows)...)
}

func (t *transcript) closeReply() {
	t.addReply(t.reply.Close(t.inner()))
	t.replying, t.thinking = false, ""
}

// open draws what is not final yet: a running call, the end of the reply, or the model's thinking.
func (t *transcript) open() []string {
	const thinkingRows = 3
	var rows []string
	gap := true
	switch {
	case len(t.running) > 0:
		for _, c := range t.running {
			rows = append(rows, c.drawRunning(t.width)...)
		}
		gap = !t.compact
	case t.thinking != "":
		thought := styled.Wrap(t.inner(), (styled.Faint | styled.Italic).Of(strings.TrimSpace(string(t.thinking))))
		rows = styled.Hang(margin, lastRows(thought, thinkingRows))
	default:
		rows, gap = styled.Hang(margin, t.reply.Open(t.inner())), !t.replying
	}
	if gap && len(rows) > 0 {
		return append([]string{""}, rows...)
	}
	return rows
}

// tail is the end of a stream of any length.
type tail string

func (t *tail) add(text string) {
	const keep = 2048
	if *t += tail(text); len(*t) > keep {
		*t = tail(strings.ToValidUTF8(strings.Clone(string((*t)[len(*t)-keep:])), ""))
	}
}

// count words a number of things.
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
