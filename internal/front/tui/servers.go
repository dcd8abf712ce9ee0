package tui

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"marex/internal/config"
	"marex/internal/front/tui/styled"
	"marex/internal/servers"
)

// startServers starts the user's MCP servers, and offers those that the workspace suggests.
func (u *ui) startServers() {
	u.session.Servers.OnNotice(func() {
		u.post(func() {
			if u.job == nil { // a turn shows them at its end
				u.transcript.notice(u.session.Servers.Notices()...)
			}
		})
	})
	u.session.StartServers()
	if offers := u.offers(); u.dialog == nil {
		u.offer(offers)
	} else if len(offers) > 0 {
		u.transcript.notice("This workspace offers MCP servers: /mcp shows them.")
	}
}

func (u *ui) offers() []config.Offer {
	offers, problems := u.session.Config.Offers(u.session.Runner.Workspace())
	for _, problem := range problems[:min(len(problems), 5)] {
		u.transcript.notice("A server is not offered: " + problem.Error())
	}
	return offers
}

// printServer prints all of an entry that decides what runs, with nothing hidden or cut.
func (u *ui) printServer(heading string, entry config.Server, values bool) {
	t := &u.transcript
	line := func(style styled.Style, text string) {
		t.marked(margin+margin, styled.ExactLine(style, u.session.Runner.Redact(text))...)
	}
	t.block()
	t.marked(margin, styled.ExactLine(styled.Bold, heading)...)
	if !values {
		line(styled.Cyan, entry.String())
	} else {
		line(styled.Cyan, cmp.Or(entry.URL, entry.String()))
		for _, settings := range []map[string]string{entry.Env, entry.Headers} {
			for _, name := range slices.Sorted(maps.Keys(settings)) {
				line(styled.Cyan, name+"="+settings[name])
			}
		}
	}
	line(styled.Normal, entry.Allows())
}

// offer asks about each offer in turn.
func (u *ui) offer(offers []config.Offer) {
	if u.dialog = nil; len(offers) == 0 {
		return
	}
	heading := fmt.Sprintf("%s offers the MCP server %s", config.OffersFile, offers[0].Name)
	if offers[0].Changed {
		heading += ", which has changed"
	}
	u.printServer(heading, offers[0].Server, true)
	u.dialog = &serverOffer{ui: u, offers: offers}
}

// serverOffer is the dialog about the first of some offers.
type serverOffer struct {
	ui     *ui
	offers []config.Offer
	// still is as for the approval panel: what is typed ahead must not answer.
	still time.Time
}

func (o *serverOffer) press(key tea.KeyPressMsg) {
	u, offer := o.ui, o.offers[0]
	armed := !o.still.IsZero() && u.now.Sub(o.still) >= stillFor && u.composer.field.Empty()
	o.still = u.now
	granted := &offer.Server
	switch name := strings.ToLower(key.String()); {
	case armed && name == "y":
	case armed && name == "r" && offer.URL == "":
		granted.Workspace = config.ReadAccess
	case armed && name == "w" && offer.URL == "":
		granted.Workspace = config.WriteAccess
	case armed && name == "v":
		granted = nil
	case armed && name == "n":
		u.offer(o.offers[1:])
		return
	default: // The user is writing a message, which the offer must not hold up.
		u.dialog = nil
		u.transcript.notice("Not started. /mcp offers it again.")
		u.pressInComposer(key)
		return
	}
	if !u.failed(u.session.Config.Answer(u.session.Runner.Workspace(), o.offers[0], granted)) && granted != nil {
		u.transcript.say(fmt.Sprintf("Saved for this workspace: %s (%s)", offer.Name, granted.Allows()))
		u.session.StartServers()
	}
	u.offer(o.offers[1:])
}

func (o *serverOffer) paste(text string) {
	o.ui.dialog = nil
	o.ui.paste(text)
}

func (o *serverOffer) draw(width, _ int) frame {
	if o.still.IsZero() {
		o.still = time.Now()
	}
	const key = styled.Bold | styled.Cyan
	spans := []styled.Span{styled.Bold.Of("Start it, in a jail of its own?\n"), key.Of("[y]"), styled.Normal.Of(" Yes, as shown  ")}
	if o.offers[0].URL == "" {
		spans = append(spans, key.Of("[r]"), styled.Normal.Of(" Let it read the workspace  "), key.Of("[w]"), styled.Normal.Of(" And write  "))
	} else {
		spans[0] = styled.Bold.Of("Use it?\n")
	}
	return frame{rows: styled.Wrap(width, append(spans, key.Of("[n]"), styled.Normal.Of(" Not now  "), key.Of("[v]"), styled.Normal.Of(" Never"))...)}
}

// showServers is /mcp.
func (u *ui) showServers() {
	u.session.StartServers()
	m := &menu{title: "MCP servers", keys: "Enter to choose · Esc to close"}
	for _, status := range u.session.Servers.Status() {
		heading := fmt.Sprintf("%s: %s, %s", status.Name, status.State, count(status.Tools, "tool"))
		if status.Deferred {
			heading += ", which the model finds by search"
		}
		u.printServer(heading, status.Entry, false)
		if status.State != servers.Running {
			u.transcript.notice(u.session.Runner.Redact(status.Problem))
		}
		if verb := map[servers.State]string{servers.Failed: "Try again: ", servers.NeedsLogin: "Log in: "}[status.State]; verb != "" {
			m.items = append(m.items, item{label: verb + status.Name, choose: func() { u.restartServer(status.Name) }})
		}
	}
	offers := u.offers()
	for _, offer := range offers {
		m.items = append(m.items, item{label: "See the offer: " + offer.Name, choose: func() { u.offer([]config.Offer{offer}) }})
	}
	if len(m.items) > 0 {
		u.dialog = m
	} else if len(u.session.Servers.Status()) == 0 {
		u.transcript.say("There are no MCP servers. Add one to mcpServers in " + string(u.session.Config.File))
	}
}

func (u *ui) restartServer(name string) {
	u.dialog = nil
	fetch(u, "Starting "+name, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, u.session.Servers.Restart(ctx, name, func(address string) {
			u.post(func() {
				u.transcript.say("To log in, open this address in a browser on this machine:")
				u.transcript.add(styled.Normal.Paint(address)) // in one row, so that it can be copied whole
			})
		})
	}, func(struct{}) { u.transcript.say("The MCP server " + name + " is running.") })
}
