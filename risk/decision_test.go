package risk_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"marex/risk"
)

func TestDecide(t *testing.T) {
	// The columns are auto, auto with sandbox, ask, ask with sandbox, review and no permission level.
	for level, want := range map[risk.Level]string{
		0:              "[block block block block block block]",
		risk.Low:       "[allow allow allow allow allow block]",
		risk.Medium:    "[allow allow prompt prompt block block]",
		risk.High:      "[prompt prompt prompt prompt block block]",
		risk.Dangerous: "[prompt allow prompt prompt block block]",
	} {
		a := risk.Assessment{Level: level}
		got := fmt.Sprint([]risk.Decision{
			risk.Decide(a, risk.Auto, risk.Confirm), risk.Decide(a, risk.Auto, risk.Sandbox),
			risk.Decide(a, risk.Ask, ""), risk.Decide(a, risk.Ask, risk.Sandbox),
			risk.Decide(a, risk.Review, risk.Sandbox), risk.Decide(a, "", risk.Sandbox),
		})
		if got != want {
			t.Errorf("%s: got %s, want %s", level, got, want)
		}
	}
}

func TestTool(t *testing.T) {
	for name, want := range map[string]risk.Level{
		"Read": risk.Low, "Grep": risk.Low, "Edit": risk.Medium, "WebFetch": risk.Medium, "Bash": risk.High, "read": risk.High,
	} {
		if got := risk.Tool(name).Level; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	var record struct {
		Level    risk.Level
		Decision risk.Decision
	}
	const text = `{"Level":"dangerous","Decision":"prompt"}`
	if err := json.Unmarshal([]byte(text), &record); err != nil {
		t.Fatal(err)
	}
	if back, _ := json.Marshal(record); string(back) != text || record.Level != risk.Dangerous {
		t.Errorf("got %s", back)
	}
	if json.Unmarshal([]byte(`{"Level":"mild"}`), &record) == nil || json.Unmarshal([]byte(`{"Decision":"ok"}`), &record) == nil {
		t.Error("an unknown name was accepted")
	}
	if _, err := risk.ParsePermissionLevel("Auto"); err == nil {
		t.Error("Auto was accepted")
	}
	if _, err := risk.ParseDangerousCommands(""); err == nil {
		t.Error("an empty setting was accepted")
	}
	if got := risk.Auto.Stricter(risk.Ask).Stricter(risk.Auto); got != risk.Ask {
		t.Errorf("the stricter of auto and ask is %s", got)
	}
}

func ExampleCommand() {
	a := risk.Command("go test ./... && git reset --hard")
	fmt.Println(a.Level, risk.Decide(a, risk.Auto, risk.Confirm))
	fmt.Println(a.Reasons[0])
	// Output:
	// dangerous prompt
	// git reset --hard: discards uncommitted work
}
