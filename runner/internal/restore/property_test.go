package restore

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
)

const seeds = 120

// Without a jail this tries many histories quickly; jail_test.go tries a few through the real one.
func TestRandomTurnsGoBackAndForth(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		for seed := range int64(seeds) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { backAndForth(newRig(t), seed*100, 1+int(seed%2*2)) })
		}
	}, testhost.Native())
}

func backAndForth(r *rig, seed int64, turns int) {
	// Which names share a file is exact for one turn; going further back restores them as copies.
	hardLinks := turns == 1
	Scribble(r.root, seed, 60, hardLinks, Unrecorded)
	trees := [][]string{Snapshot(r, r.root)}
	scribble := func() {
		seed++
		Scribble(r.root, seed, 1+int(seed*7%23), hardLinks, r.apply)
	}
	for range turns {
		previous, _ := r.job(Undo)
		r.turn(scribble, scribble)
		if last, _ := r.job(Undo); !slices.Equal(last.Turns, previous.Turns) {
			trees = append(trees, Snapshot(r, r.root))
		}
	}
	step := func(task Task, want []string) {
		report := r.run(task)
		WantTree(r, r.root, want, report)
		if strings.Contains(report, "Left alone") {
			r.Fatal(report)
		}
	}
	for range 2 {
		for _, tree := range slices.Backward(trees[:len(trees)-1]) {
			r.run(Diff)
			r.run(PlanUndo)
			step(Undo, tree)
		}
		for _, tree := range trees[1:] {
			step(Redo, tree)
		}
	}
}
