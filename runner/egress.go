package runner

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"marex/approvals"
	"marex/jail"
	"marex/runner/internal/proxy"
)

const (
	// MaxHostPrompts is the most hosts that one call may raise a request for.
	MaxHostPrompts = 256
	// maxHostNotes is how many refused hosts a result explains.
	maxHostNotes = 8
)

// egress decides which hosts one call may connect to.
type egress struct {
	*asker

	mu        sync.Mutex
	answers   map[approvals.Host]func() error
	refused   []approvals.Host // the first few
	unreached []proxy.Target   // likewise
}

// connect serves a connection that a program makes without the proxy's help.
func (x *Execution) connect(c jail.Connection) {
	target := proxy.Target{Host: c.Host, Port: c.Port}
	if c.Host == "localhost" {
		target = x.runner.loopbackTarget(c.Port)
	}
	// The program sees only ECONNREFUSED. A refusal has its own note, and for a local port that error is the whole truth.
	if err := x.proxy.ServeTarget(target, c.Accept); err != nil && !proxy.IsRefusal(err) && !target.IsLoopback() && x.ctx.Err() == nil {
		if addNew(x.egress, &x.egress.unreached, target) {
			x.note("marex could not connect to %s for the command: %v.", target, err)
		}
	}
}

// allowHost decides whether the call may make a connection, asking if need be.
// The error is for the program that is connecting.
func (e *egress) allowHost(target proxy.Target) error {
	host, err := approvals.ParseHost(target.String())
	if err != nil {
		return err
	}
	// Grants are looked at afresh, so that a long job follows the user's changes to them.
	switch err = e.grants().CheckHost(host); {
	case err != nil:
		err = refuse(ByAdministrator, "Refused: %w.", err)
	case e.approves(host), e.isSearchEngine(target), e.grants().Standing().Reaches(host):
		return nil
	default:
		err = e.askOnce(host, func() error { return e.askHost(host, target.Name) })
	}
	if err == nil {
		return nil
	}
	if target.Name != "" {
		err = fmt.Errorf("%s %w", whyAskedAgain(target.Name, host), err)
	}
	if e.addRefused(host) {
		e.note("%v", err)
	}
	return err
}

// isSearchEngine reports whether searchUrl has resolved to the address, which then needs no grant of its own.
func (e *egress) isSearchEngine(target proxy.Target) bool {
	name, err := approvals.ParseHost(net.JoinHostPort(target.Name, strconv.Itoa(int(target.Port))))
	return err == nil && e.call.Name == toolWebSearch && e.approves(name)
}

func whyAskedAgain(name string, address approvals.Host) string {
	return fmt.Sprintf("%s resolves to %s, which is not a public address and needs a grant of its own.", name, address)
}

func (e *egress) askHost(host approvals.Host, name string) error {
	request := approvals.Request{
		Kind:  approvals.KindHost,
		Host:  host.String(),
		Opens: []string{"connections to " + host.String() + ", until this call ends"},
		Grant: e.grants().OfferHost(host),
	}
	if name != "" {
		request.Warnings = []string{whyAskedAgain(name, host)}
	}
	switch verdict := e.ask(request); {
	case verdict.Allowed():
		return nil
	case e.action.commandLine:
		return refuse(ByNoInterface, "The jail refused a connection to %s: it is not in networkAllow. To allow it, add --allow-host %s",
			host, request.Grant.Host)
	default:
		return refuse(deciderFor(verdict.Ending), "%s", e.whyRefused(request, verdict))
	}
}

func (e *egress) approves(host approvals.Host) bool {
	return approvals.Standing{Hosts: e.action.needs.hosts}.Reaches(host)
}

// askOnce gives all of a call's connections to a host one answer.
func (e *egress) askOnce(host approvals.Host, ask func() error) error {
	e.mu.Lock()
	answer := e.answers[host]
	if answer == nil && len(e.answers) < MaxHostPrompts {
		if e.answers == nil {
			e.answers = map[approvals.Host]func() error{}
		}
		answer = sync.OnceValue(ask)
		e.answers[host] = answer
	}
	e.mu.Unlock()
	if answer == nil {
		return fmt.Errorf("one call may ask about at most %d hosts", MaxHostPrompts)
	}
	return answer()
}

// addRefused notes a refusal, and reports whether it needs explaining.
func (e *egress) addRefused(host approvals.Host) (explain bool) { return addNew(e, &e.refused, host) }

// addNew adds to one of the short lists, unless it is full or has the item.
func addNew[T comparable](e *egress, list *[]T, item T) (added bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(*list) == maxHostNotes || slices.Contains(*list, item) {
		return false
	}
	*list = append(*list, item)
	return true
}

func (e *egress) refusedAny() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.refused) > 0
}
