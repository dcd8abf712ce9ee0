package runner

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"marex/runner/internal/tools"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// split calls each with the text in pieces of up to most bytes.
func split(random *rand.Rand, text string, most int, each func([]byte)) {
	for text != "" {
		n := min(len(text), 1+random.IntN(most))
		each([]byte(text[:n]))
		text = text[n:]
	}
}

func TestKeysAreRedactedWhereverTheStreamIsSplit(t *testing.T) {
	keys := keyring{}.with("sk-abcabcab").with(" sk-abcabcab-longer\n").with("aaaaaaaa").with("short").with("lm-studio").with("YOUR_API_KEY").with("")
	if len(keys) != 3 || keys.redact("x sk-abcabcab-longer short") != "x [redacted] short" {
		t.Fatalf("keys %q", keys)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		var text, live string
		for range random.IntN(12) {
			text += pick(random, "sk-abcabcab", "sk-abc", "-longer", "aaa", "s", "\n", "é", "世", "\xe4", "\xff")
		}
		printed := commandOutput{live: &liveFeed{show: func(chunk string) {
			if !utf8.ValidString(chunk) {
				t.Errorf("chunk %q of %q", chunk, text)
			}
			live += chunk
		}}}
		filter := printed.open(keys)
		split(random, text, 9, func(chunk []byte) { _, _ = filter.Write(chunk) })
		filter.Close()
		kept, want := printed.take(), validUTF8(keys.redact(text))
		if got := kept.text(MaxResultBytes); got != want || live != want {
			t.Fatalf("%q gave %q, and live %q; want %q", text, got, live, want)
		}
	}
}

func TestClipKeepsTheStartTheEndAndAnExactCount(t *testing.T) {
	gap := regexp.MustCompile(`(?s)^(.*)\n\[… (\d+) bytes left out …\]\n(.*)$`)
	random := rand.New(rand.NewPCG(2, 2))
	for _, size := range []int{0, 1, MaxResultBytes, MaxResultBytes + 1, 2 * MaxResultBytes, 3*MaxResultBytes + 1, 1_000_000} {
		for _, most := range []int{7, 5000, 200_000} {
			var text strings.Builder
			for text.Len() < size {
				if size-text.Len() > 20 {
					fmt.Fprintf(&text, "世%d", text.Len())
				}
				text.WriteByte('\n')
			}
			var kept clip
			split(random, text.String(), most, kept.add)
			got := kept.text(MaxResultBytes)
			if len(got) > MaxResultBytes || !utf8.ValidString(got) || len(kept.head)+len(kept.tail) > 3*MaxResultBytes {
				t.Fatalf("size %d: %d bytes, holding %d", size, len(got), len(kept.head)+len(kept.tail))
			}
			if size <= MaxResultBytes {
				if got != text.String() {
					t.Fatalf("size %d was changed", size)
				}
				continue
			}
			parts := gap.FindStringSubmatch(got)
			left, _ := strconv.Atoi(parts[2])
			if !strings.HasPrefix(text.String(), parts[1]) || !strings.HasSuffix(text.String(), parts[3]) ||
				len(parts[1])+left+len(parts[3]) != size || min(len(parts[1]), len(parts[3])) < 24_000 {
				t.Fatalf("size %d: %d + %d + %d", size, len(parts[1]), left, len(parts[3]))
			}
		}
	}
}

func TestResultsFitEvenWhenRepairsAndNotesGrowThem(t *testing.T) {
	binary := strings.Repeat("\xffa", MaxResultBytes/2)
	got := compose(func(limit int) string { return clipText(binary, limit) }, []string{strings.Repeat("note ", 9000), "last"})
	if len(got) > MaxResultBytes || !utf8.ValidString(got) || !strings.HasSuffix(got, "\nlast") {
		t.Errorf("%d bytes, ending in %q", len(got), got[len(got)-20:])
	}
}

func TestLiveOutputIsRateLimitedAndSaysSo(t *testing.T) {
	var shown strings.Builder
	feed, start := liveFeed{show: func(chunk string) { shown.WriteString(chunk) }}, time.Now()
	feed.add([]byte(strings.Repeat("y", liveBytesPerSecond+10)), start)
	feed.add([]byte("12345"), start)
	feed.add([]byte("later"), start.Add(time.Second))
	feed.flush()
	if got := shown.String()[liveBytesPerSecond:]; got != "\n[… 15 bytes not shown …]\nlater" {
		t.Errorf("got %q", got)
	}
}

func TestPumpStopsWhileThePipeIsHeldOpen(t *testing.T) {
	pipe, writer, err := tools.Pipe(0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	var printed commandOutput
	stop := pump(&printed, pipe)
	if _, err := writer.Write(make([]byte, 300_000)); err != nil {
		t.Fatal(err)
	}
	stop()
	if got := printed.take().total; got != 300_000 {
		t.Errorf("got %d bytes", got)
	}
}

func TestResolveAgreesWithTheKernel(t *testing.T) {
	root, err := realFolder(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(root+"/d/d/d", 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"l": "d/d", "d/l": "../l/d", "d/d/l": root, "loop": "loop", "dangling": "d/new/file"} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	r := &Runner{workspace: root, dir: root}
	random, compared := rand.New(rand.NewPCG(3, 3)), 0
	for range 2000 {
		path := "."
		for range random.IntN(7) {
			path += "/" + pick(random, "d", "l", "..", ".", "")
		}
		file, err := os.Open(root + "/" + path)
		if err != nil {
			continue
		}
		want, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
		file.Close()
		if got, err := r.resolve(path); got != want {
			t.Fatalf("%s: got %s, %v; want %s", path, got, err, want)
		}
		compared++
	}
	if got, _ := r.resolve("dangling"); got != root+"/d/new/file" || compared < 1000 {
		t.Errorf("a dangling link gave %s; compared %d", got, compared)
	}
	if _, err := r.resolve("loop/x"); err == nil {
		t.Error("a loop resolved")
	}
}
