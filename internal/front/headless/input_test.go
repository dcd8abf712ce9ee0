package headless

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestInputThatStallsIsAttachedWithANotice(t *testing.T) {
	stdin, held, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	defer held.Close()
	if _, err := held.WriteString("the start"); err != nil {
		t.Fatal(err)
	}
	var notice string
	parts, err := pipedInput(&impatientReader{file: stdin, wait: time.Minute}, func(text string) { notice = text })
	if err != nil || len(parts) != 1 || !strings.Contains(parts[0].Text, "the start\n[The input stalled") || !strings.Contains(notice, "first 9 bytes") {
		t.Errorf("got %+v, %v, and the notice %q", parts, err, notice)
	}
}
