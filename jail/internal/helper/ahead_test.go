package helper

import (
	"os"
	"testing"
)

func TestAWardenStartsNoOtherAhead(t *testing.T) {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = []string{Name}
	if StartAhead(); ahead.pending != nil {
		t.Error("it started one")
	}
}
