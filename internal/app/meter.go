package app

import (
	"fmt"
	"time"

	"marex/internal/agent"
	"marex/internal/model"
	"marex/internal/records/summary"
	"marex/internal/records/usage"
)

// meter is the account of the turn that is running.
type meter struct {
	// budget is the most that a turn may cost; 0 means no limit.
	budget, spent float64
	// begun holds each turn and model that has had a reply.
	begun map[[2]string]bool
	// unrecorded is why a reply's usage could not be saved.
	unrecorded error
}

// LimitCost makes each later turn fail once it has cost that much. It is an error if the model has no price.
func (s *Session) LimitCost(budget float64) error {
	endpoint, err := s.Endpoint()
	if err != nil {
		return err
	}
	if _, ok := s.Config.Prices[endpoint.Model]; !ok {
		return errNoPrice(endpoint.Model)
	}
	s.talking.Lock()
	defer s.talking.Unlock()
	s.meter.budget = budget
	return nil
}

func errNoPrice(model string) error {
	return fmt.Errorf(`--max-cost needs the price of the model %q: give what a million tokens cost in the configuration, `+
		`as in "prices": {%[1]q: {"input": 3, "output": 15}}`, model)
}

// takeTurn runs a turn, and shows the session as running meanwhile. A failure to
// record usage is reported just ahead of the last event, so that it is still part of the turn.
func (s *Session) takeTurn(emit func(agent.Event), run func(emit func(agent.Event)) agent.Summary) agent.Summary {
	s.talking.Lock()
	defer s.talking.Unlock()
	defer summary.MarkRunning(s.Store, s.ID())()
	s.meter = meter{budget: s.meter.budget, begun: map[[2]string]bool{}}
	return run(func(event agent.Event) {
		if err := s.meter.unrecorded; err != nil && event.Kind == agent.TurnEnd {
			emit(agent.Event{Kind: agent.Notice, Time: time.Now(), Turn: event.Turn, Text: "This turn's usage was not recorded: " + err.Error()})
		}
		emit(event)
	})
}

// charge records a reply's usage as soon as it ends, so that a killed turn still counts. An error ends the turn.
func (s *Session) charge(spend agent.Spend) error {
	key := [2]string{spend.Turn, spend.Model}
	reply := usage.Turn{
		Session:   s.ID(),
		ID:        spend.Turn,
		Continues: s.meter.begun[key],
		Model:     spend.Model,
		Tokens:    tokensOf(spend.Usage),
		Cost:      s.Cost(spend.Model, spend.Usage),
		LatencyMS: spend.Wait.Milliseconds(),
	}
	s.meter.begun[key] = true
	if err := usage.Record(s.Store, reply); err != nil {
		s.meter.unrecorded = err
	}
	return s.meter.spend(reply)
}

// Cost returns what the tokens cost, or nil if the model has no price.
func (s *Session) Cost(name string, used model.Usage) *float64 {
	if price, ok := s.Config.Prices[name]; ok {
		return price.Cost(tokensOf(used))
	}
	return nil
}

func tokensOf(used model.Usage) usage.Tokens {
	return usage.Tokens{Input: int64(used.Input), Output: int64(used.Output), Cached: int64(used.Cached), CacheWrite: int64(used.CacheWrite)}
}

func (m *meter) spend(reply usage.Turn) error {
	switch {
	case m.budget == 0:
		return nil
	case reply.Cost == nil:
		return errNoPrice(reply.Model)
	case !reply.Reported():
		return fmt.Errorf("stopped, because the endpoint reported no usage for a reply, so --max-cost %g cannot be kept: "+
			"leave it out, and bound the turn with maxSteps", m.budget)
	}
	// The margin keeps rounding from deciding: 0.7 + 0.1 is just under 0.8.
	if m.spent += *reply.Cost; m.spent >= m.budget*(1-1e-9) {
		return fmt.Errorf("stopped at the budget: the turn has cost %.6g, and --max-cost is %g. To go on, run marex again with --continue", m.spent, m.budget)
	}
	return nil
}
