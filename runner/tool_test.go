package runner

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"marex/approvals"
	"marex/risk"
	"marex/runner/internal/tools"
)

// echoTool is a whole tool, made of exported names only.
func echoTool(name string, level risk.Level) Tool {
	return Tool{
		Spec: Spec{Name: name, Description: "Repeat the text.", Schema: json.RawMessage(`{"type":"object"}`)},
		Prepare: func(_ *Runner, encoded json.RawMessage) (Action, error) {
			var args struct {
				Text string `json:"text"`
			}
			err := json.Unmarshal(encoded, &args)
			return Action{Rating: risk.Assessment{Level: level}, Subject: args.Text, Run: func(x *Execution) Output {
				return Output{Text: x.Call().Name + " says " + args.Text + " " + testKey}
			}}, err
		},
	}
}

func TestAnAddedToolTakesTheOnePath(t *testing.T) {
	r := newRig(t, risk.Ask)
	for name, level := range map[string]risk.Level{"Look": risk.Low, "Act": risk.Medium, "Unrated": 0} {
		if err := r.AddTool(echoTool(name, level)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"Look", toolBash, toolWebSearch, toolExec, ""} {
		if r.AddTool(echoTool(name, risk.Low)) == nil {
			t.Errorf("a tool was added as %q", name)
		}
	}
	if !slices.ContainsFunc(r.Tools(), func(spec Spec) bool { return spec.Name == "Act" }) {
		t.Error("the tool is not on offer")
	}
	hello := args{"text": "hello"}
	r.call("Act", args{"text": 1}).is(Failed, "text must be a string")
	r.call("Act", hello).is(Refused, "no interface")
	r.answer(yes)
	r.call("Unrated", hello).is(Refused)
	r.call("Act", hello).is(Done, "Act says hello "+redacted)
	if intent, _ := r.lastRecord(); r.wantAsked(approvals.KindTool)[0].Command != "hello" || intent.Tool != "Act" || intent.Policy.writes() {
		t.Errorf("intent %+v", intent)
	}

	if err := r.SetLevel(risk.Review); err != nil {
		t.Fatal(err)
	}
	r.call("Look", hello).is(Done, "Look says hello")
	for _, name := range []string{"Act", "Unrated"} {
		r.call(name, hello).is(Refused, "review")
		if intent, _ := r.lastRecord(); intent.DecidedBy != ByHook {
			t.Errorf("%s was decided by %s", name, intent.DecidedBy)
		}
	}
}

func TestPackageRiskRatesTheToolsAsTheyDeclare(t *testing.T) {
	for _, args := range tools.All() {
		tool := args.Tool()
		if known := risk.Tool(tool.Name); known.Level != risk.High && !reflect.DeepEqual(known, rated(tool.Level, tool.Reason)) {
			t.Errorf("%s: %+v", tool.Name, known)
		}
	}
}

func TestConversationAndTurnTravelWithTheCall(t *testing.T) {
	r := newRig(t, risk.Auto)
	as := func(conversation, turn, tool string, a args) checked {
		call := newCall(tool, a)
		call.Conversation, call.Turn = conversation, turn
		return checked{t, r.Call(t.Context(), call, nil)}
	}
	as("one", "", toolRead, args{"file_path": "a.txt"}).is(Done)
	as("two", "first", toolWrite, args{"file_path": "a.txt", "content": "beta\n"}).is(Done)
	as("one", "second", toolWrite, args{"file_path": "a.txt", "content": "gamma\n"}).is(Failed, "changed since it was read")
	as("two", "third", toolWrite, args{"file_path": "a.txt", "content": "delta\n"}).is(Done)
	if intent, _ := r.lastRecord(); intent.Conversation != "two" || intent.Turn != "third" {
		t.Errorf("intent %+v", intent)
	}
	plan, err := r.PlanUndo(t.Context())
	if err != nil || plan.Turn != "third" {
		t.Fatalf("%+v, %v", plan, err)
	}
	if _, err := r.Restore(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
	r.wantFile("a.txt", "beta\n")
}

func TestARecordIsRedactedWholeAndItsSourceIsKept(t *testing.T) {
	source := Intent{Tool: testKey, Policy: &Policy{Read: []string{"/" + testKey}}, Reasons: []risk.Reason{{Level: risk.Low, Targets: []string{testKey}}}}
	count := func(intent Intent) int {
		encoded, _ := json.Marshal(intent)
		return strings.Count(string(encoded), testKey)
	}
	if got := redactValue(keyring{testKey}, source); count(got) != 0 || got.Policy.Read[0] != "/"+redacted || count(source) != 3 {
		t.Errorf("got %+v from %+v", got, source)
	}
}
