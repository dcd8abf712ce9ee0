package approvals_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"marex/approvals"
	"marex/risk"
)

func bash(command string) approvals.Request {
	return approvals.Request{Kind: approvals.KindTool, Tool: "Bash", Level: risk.Command(command).Level, Command: command}
}

func TestAlwaysThisCommand(t *testing.T) {
	grants, store := newGrants(approvals.Saved{})
	queue := approvals.NewQueue(0)
	queue.Attach(person(0, approvals.Answer{Choice: approvals.AlwaysCommand}))
	request := bash("npm test && git push")
	request.Grant, request.CommandGrant = approvals.OfferTool("Bash", risk.High), grants.OfferCommand(request.Command)
	verdict := queue.Ask(context.Background(), request, grants)
	saved, _ := store.Load()
	if want := (approvals.Entries{approvals.CommandAllow: {"npm test", "git push"}}); verdict.Remembered != request.CommandGrant || !reflect.DeepEqual(saved.Here, want) {
		t.Errorf("got %+v, and saved %+v", verdict, saved)
	}
	for command, want := range map[string]bool{"git push origin main": true, "git push -f": false, "npm publish": false, "touch x": false} {
		if got := grants.Covers(bash(command)); got != want {
			t.Errorf("%s: got %v", command, got)
		}
	}
	eachTime, search := bash("npm test"), bash("npm test")
	eachTime.EachTime, search.Tool = true, "WebSearch"
	if grants.Covers(eachTime) || grants.Covers(search) || grants.OfferCommand("rm -rf x") != nil {
		t.Error("the grant is too wide")
	}
}

func TestRevealCoversReadingOneFile(t *testing.T) {
	workspace, _ := filepath.EvalSymlinks(t.TempDir())
	grants := approvals.NewGrants(&approvals.MemoryStore{}, approvals.Places{Workspace: workspace}, approvals.Bounds{})
	add(t, grants, *grants.OfferReveal(workspace + "/web/.env"))
	covers := func(name string, write bool) bool {
		return grants.Covers(approvals.Request{Kind: approvals.KindProtected, Target: workspace + name, Write: write})
	}
	if !covers("/web/.env", false) || covers("/web/.env", true) || covers("/.env", false) || grants.OfferReveal("/srv/.env") != nil {
		t.Error("the grant does not fit")
	}
	if err := os.Symlink(".", workspace+"/web"); err != nil {
		t.Fatal(err)
	}
	if standing := grants.Standing(); len(standing.Revealed) > 0 || len(standing.Ignored) != 1 {
		t.Errorf("through a link: %+v", standing)
	}
	for _, entry := range []string{"", ".", "../.env", "/etc/.env", "~/.env", ".env*"} {
		if _, err := grants.Check(approvals.Reveal, entry); err == nil {
			t.Errorf("%q is honoured", entry)
		}
	}
}

type breakingStore struct {
	approvals.Store
	err error
}

func (s *breakingStore) Load() (approvals.Saved, error) {
	if s.err != nil {
		return approvals.Saved{}, s.err
	}
	return s.Store.Load()
}

func TestDenialsOutlastABrokenStore(t *testing.T) {
	store := &breakingStore{Store: approvals.NewMemoryStore(approvals.Saved{CommandAllow: []string{"npm test"}, CommandDeny: []string{"make"}})}
	grants := approvals.NewGrants(store, places, approvals.Bounds{})
	for _, store.err = range []error{nil, errors.New("half saved")} {
		standing := grants.Standing()
		if decision, _ := standing.Denies("make"); decision != risk.Block || standing.Allows("npm test") != (store.err == nil) {
			t.Errorf("with %v: got %+v", store.err, standing)
		}
	}
}
