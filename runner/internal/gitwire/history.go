package gitwire

import (
	"bufio"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxCommits is the most commits that are read for one push. An update that needs more counts as forced.
	MaxCommits = 100_000
	// MaxObjectBytes is the size of the largest commit or tag that is read or signed.
	MaxObjectBytes  = 1 << 20
	maxLinks        = 10 * MaxCommits
	maxSubjectRunes = 100
)

// Commit is a commit, or an annotated tag, whose hash has been checked.
type Commit struct {
	ID      ID
	Subject string
	IsTag   bool
	// parents has a tag's object.
	parents []ID
	time    int64
}

// History reads commits from `git cat-file --batch`, and believes one only if it hashes to its id.
// So replace refs, grafts, a shallow file, a forged commit-graph or a false git can hide history, but never invent it.
type History struct {
	requests io.Writer
	replies  *bufio.Reader
	// read has nil for an object that could not be read. broken is set once the replies cannot be followed.
	read   map[ID]*Commit
	links  int
	broken bool
}

// NewHistory takes the two ends of the reader.
func NewHistory(requests io.Writer, replies io.Reader) *History {
	return &History{requests: requests, replies: bufio.NewReader(replies), read: map[ID]*Commit{}}
}

// Commit returns the commit or tag with that id, or nil.
func (h *History) Commit(id ID) *Commit {
	commit, tried := h.read[id]
	if tried || h.broken || len(h.read) == MaxCommits || h.links > maxLinks {
		return commit
	}
	kind, content, err := h.fetch(id)
	if h.broken = err != nil; !h.broken && (kind == "commit" || kind == "tag") && hash(kind, content, len(id)) == id {
		commit = parseCommit(id, kind == "tag", content)
		h.links += len(commit.parents)
	}
	h.read[id] = commit
	return commit
}

func (h *History) fetch(id ID) (kind, content string, err error) {
	if _, err := fmt.Fprintln(h.requests, id); err != nil {
		return "", "", err
	}
	header, err := h.replies.ReadSlice('\n')
	fields := strings.Fields(string(header))
	if err != nil || len(fields) != 3 { // as in "ID missing"
		return "", "", err
	}
	size, err := strconv.ParseUint(fields[2], 10, 32)
	if err != nil || size > MaxObjectBytes {
		return "", "", fmt.Errorf("the object %s is too large", id)
	}
	data := make([]byte, size+1)
	_, err = io.ReadFull(h.replies, data)
	return fields[1], string(data[:size]), err
}

func hash(kind, content string, digits int) ID {
	sum := sha1.New()
	if digits == hex.EncodedLen(sha256.Size) {
		sum = sha256.New()
	}
	fmt.Fprintf(sum, "%s %d\x00%s", kind, len(content), content)
	return ID(hex.EncodeToString(sum.Sum(nil)))
}

func parseCommit(id ID, isTag bool, content string) *Commit {
	commit := &Commit{ID: id, IsTag: isTag, Subject: Subject(content)}
	head, _, _ := strings.Cut(content, "\n\n")
	headers, link := strings.Split(head, "\n"), "object "
	if !isTag {
		headers, link = headers[1:], "parent "
	}
	// Like git, take only the parents that directly follow the tree.
	for _, header := range headers {
		parent, ok := strings.CutPrefix(header, link)
		if !ok || len(parent) != len(id) || !isID(parent) || isTag && commit.parents != nil {
			break
		}
		commit.parents = append(commit.parents, ID(strings.Clone(parent)))
	}
	for _, header := range headers {
		if words := strings.Fields(header); len(words) > 2 && (words[0] == "committer" || words[0] == "tagger") {
			commit.time, _ = strconv.ParseInt(words[len(words)-2], 10, 64) // it only orders the walk
		}
	}
	return commit
}

// Subject returns the start of the first line of a commit's or a tag's message.
func Subject(object string) string {
	_, message, _ := strings.Cut(object, "\n\n")
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	return fmt.Sprintf("%.*s", maxSubjectRunes, strings.ToValidUTF8(line, "?"))
}

// Range is what `git log TIP --not KNOWN` lists, newest first. False dates can add commits to it, but not take any out.
type Range struct {
	Commits []*Commit
	// Incomplete is set if the range goes on through an object that could not be read.
	Incomplete bool
}

// Follows reports whether a commit of the range has the id as a parent, which proves that the tip descends from it.
func (r Range) Follows(id ID) bool {
	return !slices.ContainsFunc(r.Commits, func(c *Commit) bool { return c.IsTag }) &&
		slices.ContainsFunc(r.Commits, func(c *Commit) bool { return slices.Contains(c.parents, id) })
}

// walk is the state of [History.Range].
type walk struct {
	*History
	// known has every id that has been met, and whether one of the known commits leads to it.
	known map[ID]bool
	// queue is sorted oldest first. open holds those in it that are not known.
	queue []*Commit
	open  map[ID]bool
}

// Range walks from the tip and from the known commits at once, newest first, until only known ones are left.
func (h *History) Range(tip ID, known ...ID) (found Range) {
	w := walk{History: h, known: map[ID]bool{}, open: map[ID]bool{}}
	for _, id := range known {
		w.meet(id, true)
	}
	for w.meet(tip, false); len(w.open) > 0; {
		commit := w.queue[len(w.queue)-1]
		w.queue = w.queue[:len(w.queue)-1]
		if delete(w.open, commit.ID); !w.known[commit.ID] {
			found.Commits = append(found.Commits, commit)
		}
		for _, parent := range commit.parents {
			w.meet(parent, w.known[commit.ID])
		}
	}
	found.Commits = slices.DeleteFunc(found.Commits, func(c *Commit) bool { return w.known[c.ID] })
	for id, known := range w.known {
		found.Incomplete = found.Incomplete || !known && h.read[id] == nil
	}
	return found
}

// meet queues a commit when it is first met, and again if it then turns out to be known.
func (w *walk) meet(id ID, known bool) {
	if was, met := w.known[id]; met && (was || !known) {
		return
	}
	w.known[id] = known
	commit := w.Commit(id)
	if delete(w.open, id); commit == nil {
		return
	} else if !known {
		w.open[id] = true
	}
	// Of commits with one date, the first to be met goes first.
	at, _ := slices.BinarySearchFunc(w.queue, commit, func(a, b *Commit) int {
		if a.time < b.time {
			return -1
		}
		return 1
	})
	w.queue = slices.Insert(w.queue, at, commit)
}
