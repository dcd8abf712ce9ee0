package notify

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"marex/jail/internal/guard"
)

func TestAFloodOfDenialsPushesOutOnlyItsOwn(t *testing.T) {
	for _, padding := range []int{0, 4000} {
		var d Denials
		key, last := guard.Denial{Rule: guard.Outside, Target: "/home/u/.ssh/id"}, guard.Denial{}
		for i := range 3000 {
			last = guard.Denial{Rule: guard.Outside, Target: fmt.Sprint("/srv/", strings.Repeat("x", padding), i)}
			d.add(last)
			d.add(last)
			if i == 1500 {
				d.add(key)
			}
		}
		if !slices.Contains(d.Kept, key) || d.Kept[len(d.Kept)-1] != last || len(d.Kept)+d.Dropped != 3001 ||
			len(d.Kept) > maxDenials || len(d.Kept)*padding > maxDenialBytes {
			t.Errorf("padding %d: kept %d and dropped %d", padding, len(d.Kept), d.Dropped)
		}
	}
}
