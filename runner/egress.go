package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"marex/approvals"
)

const (
	// MaxHosts is the most hosts that one call may ask the proxy for.
	MaxHosts = 1024
	// maxHostNotes is how many refused hosts a result explains.
	maxHostNotes = 8
)

// egress holds one call's dealings with the proxy.
type egress struct {
	approved []approvals.Host // for this call alone

	mu       sync.Mutex
	answers  map[approvals.Host]func() error
	contacts []Contact
	refused  int
}

// allowHost decides whether the call may connect to "host:port", asking if
// need be. The error is for the program that is connecting.
func (f *flight) allowHost(address string) error {
	if !f.callbacks.enter() {
		return errors.New("the call has ended")
	}
	defer f.callbacks.leave()
	host, err := approvals.ParseHost(address)
	if err != nil {
		return err
	}
	if strings.Contains(address, "*") || f.keys.redact(address) != address {
		return errors.New("that is not a host name that marex will look up")
	}
	answer, err := f.egress.answer(host, f.askHost)
	if err != nil {
		f.note("%v.", err)
		return err
	}
	// Grants are looked at afresh, so that a long job follows the user's changes to them.
	if err = f.grants().CheckHost(host); err == nil && !f.reaches(host) {
		err = answer()
	}
	if f.egress.record(Contact{Host: host.String(), Allowed: err == nil}) {
		f.note("%v", err)
	}
	return err
}

func (f *flight) reaches(host approvals.Host) bool {
	return approvals.Standing{Hosts: f.egress.approved}.Reaches(host) || f.grants().Standing().Reaches(host)
}

func (f *flight) askHost(host approvals.Host) error {
	request := approvals.Request{
		Kind:  approvals.KindHost,
		Host:  host.String(),
		Opens: []string{"connections to " + host.String() + ", until this call ends"},
		Grant: f.grants().OfferHost(host),
	}
	verdict := f.ask(request)
	switch {
	case verdict.Allowed():
		return nil
	case f.reader == commandLine:
		return fmt.Errorf("the jail refused a connection to %s, which is not in networkAllow; to allow it, add --allow-host %s",
			host, request.Grant.Host)
	default:
		return refuse(deciderFor(verdict.Ending), "%s", f.whyRefused(request, verdict))
	}
}

// answer returns a function that asks about the host once, however many connections call it.
func (e *egress) answer(host approvals.Host, ask func(approvals.Host) error) (func() error, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.answers[host] == nil {
		if len(e.answers) == MaxHosts {
			return nil, fmt.Errorf("one call may ask for at most %d hosts", MaxHosts)
		}
		if e.answers == nil {
			e.answers = map[approvals.Host]func() error{}
		}
		e.answers[host] = sync.OnceValue(func() error { return ask(host) })
	}
	return e.answers[host], nil
}

// record adds a contact, and reports whether it is a refusal that needs explaining.
func (e *egress) record(contact Contact) (explain bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.Contains(e.contacts, contact) {
		return false
	}
	e.contacts = append(e.contacts, contact)
	if contact.Allowed {
		return false
	}
	e.refused++
	return e.refused <= maxHostNotes
}
