package restore_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/jail"
	"marex/runner"
	"marex/runner/internal/restore"
	"marex/runner/internal/tools"
)

type scribbling struct {
	Root      string
	Seed      int64
	Count     int
	HardLinks bool
}

var scribbler = tools.Body[scribbling, bool]{Name: "scribbler", Func: func(s scribbling) (bool, error) {
	restore.Scribble(s.Root, s.Seed, s.Count, s.HardLinks, restore.Unrecorded)
	return true, nil
}}

func init() { scribbler.TakeOver() }

func TestRandomCommandsInTheJailGoBackAndForth(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		for seed := range int64(6) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { throughTheJail(t, seed*1000, 1+int(seed%2)) })
		}
	})
}

func throughTheJail(t *testing.T, seed int64, turns int) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	base := testhost.Self().Folder(t)
	work, undo, hardLinks := base+"/work", base+"/undo", turns == 1
	check(os.Mkdir(work, 0o755))
	restore.Scribble(work, seed, 60, hardLinks, restore.Unrecorded)
	trees := [][]string{restore.Snapshot(t, work)}

	open, err := jail.Open(jail.Config{Workspace: work, Journal: undo})
	if err != nil {
		testhost.Lacks(t, "a jail: "+err.Error())
	}
	defer open.Close()
	for turn := range turns {
		check(open.BeginTurn(fmt.Sprint(turn), 1<<30))
		for range 2 {
			seed++
			command := jail.Command{Policy: jail.Policy{WriteWorkspace: true}}
			_, _, err := scribbler.Run(t.Context(), open, command, scribbling{work, seed, 50, hardLinks})
			check(err)
		}
		trees = append(trees, restore.Snapshot(t, work))
		if slices.Equal(trees[turn], trees[turn+1]) {
			t.Fatal("the commands changed nothing")
		}
	}
	check(open.Close())

	r, err := runner.New(runner.Options{Workspace: work, Journal: undo})
	check(err)
	defer r.Close()
	step := func(preview func(context.Context) (runner.Restoration, error), want []string) {
		plan, err := preview(t.Context())
		check(err)
		done, err := r.Restore(t.Context(), plan)
		check(err)
		restore.WantTree(t, work, want, done.Text)
		if strings.Contains(done.Text, "Left alone") {
			t.Fatal(done.Text)
		}
	}
	for _, tree := range slices.Backward(trees[:turns]) {
		step(r.PlanUndo, tree)
	}
	for _, tree := range trees[1:] {
		step(r.PlanRedo, tree)
	}
}
