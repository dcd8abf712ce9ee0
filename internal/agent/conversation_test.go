package agent

import (
	"math/rand/v2"
	"strings"
	"testing"

	"marex/internal/model"
	"marex/internal/selfcheck/scripted"
)

func TestEveryPrefixOfALogResumes(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{}, scripted.Step{Calls: bashCalls("echo a >> ran", "echo b >> ran")}, scripted.Say("ok"))
		r.ask("go", Done)
		log := r.logged
		for n := range log {
			r.resume(log[:n+1])
			r.server.Add(scripted.Say("ok"))
			if summary := r.ask("again", Done); summary.Calls != 0 {
				t.Errorf("after %d events, %d calls ran", n+1, summary.Calls)
			}
			if unknown := strings.Contains(r.server.Last().Body, resultUnknown); unknown != (log[n].Kind == ToolStart) {
				t.Errorf("after a %s, the model is told %q", log[n].Kind, r.server.Last().Results())
			}
		}
	})
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// randomEvent returns what a damaged or forged log might hold.
func randomEvent(random *rand.Rand) Event {
	id := func() string { return pick(random, "", "a", "b", "c", "d.0") }
	message := func() *model.Message {
		m := &model.Message{
			Role:   pick(random, model.RoleUser, model.RoleAssistant, model.RoleAssistant, model.RoleTool, "system"),
			Parts:  []model.Part{model.TextPart(pick(random, "", " ", "text", strings.Repeat("é", 2000))), {Kind: pick(random, model.PartImage, model.PartReasoning, model.PartCall, "new")}},
			Paused: random.IntN(4) == 0,
			CallID: id(),
		}
		for range random.IntN(3) {
			m.Calls = append(m.Calls, model.ToolCall{ID: id(), Name: pick(random, "", "Read", "a b"), Args: pick(random, "", "{}", "{", "[]")})
		}
		return m
	}
	return Event{
		Kind:    pick(random, TurnStart, UserMessage, Reply, Reply, Reply, ToolStart, ToolStart, ToolEnd, ToolEnd, Compacted, Rewound, "new"),
		Turn:    id(),
		Message: pick(random, message(), message(), nil),
		Usage:   pick(random, nil, &model.Usage{Input: 5}),
		Call:    pick(random, &CallEvent{ID: id()}, &CallEvent{ID: id()}, &CallEvent{ID: id(), ByUser: true}, nil),
		Result:  pick(random, &Result{}, &Result{Output: "out"}, nil),
		History: []model.Message{*message(), *message()},
	}
}

func TestAnyEventsGiveAConversationThatEndpointsAccept(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		random := rand.New(rand.NewPCG(3, 4))
		r := newRig(t, provider, Options{})
		for range 300 {
			var past []Event
			for range random.IntN(20) {
				past = append(past, randomEvent(random))
			}
			r.resume(past)
			r.server.Add(scripted.Say("ok"))
			r.ask("go", Done) // The endpoint refuses an invalid conversation.
		}
	})
}
