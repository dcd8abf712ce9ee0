package tools

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	"marex/risk"
	"marex/runner/internal/notes"
)

const (
	defaultGrepLines = 500
	// maxGrepLines is more than fit in a page.
	maxGrepLines = pageBytes / 4
	// maxSearchers keeps the open files under the usual limit of 1,024.
	maxSearchers = 6
	// batchesAhead is how far the walk may run ahead of the output, which keeps its order.
	batchesAhead = 32
	maxProblems  = 5
	// The heap may grow by searchGCPercent between collections, as long as it is below searchMemory.
	searchGCPercent = 400
	searchMemory    = 64 << 20
)

// OutputMode is what Grep prints.
type OutputMode string

// The output modes. The empty one means [ShowContent].
const (
	ShowContent OutputMode = "content"
	ShowFiles   OutputMode = "files_with_matches"
	ShowCount   OutputMode = "count"
)

// GrepArgs asks for the lines that match a regular expression.
type GrepArgs struct {
	Pattern    string     `json:"pattern"`
	Path       string     `json:"path,omitempty"`
	Glob       string     `json:"glob,omitempty"`
	Type       string     `json:"type,omitempty"`
	OutputMode OutputMode `json:"output_mode,omitempty"`
	IgnoreCase bool       `json:"ignore_case,omitempty"`
	// LineNumbers are shown unless it is false.
	LineNumbers *bool `json:"-n,omitempty"`
	// After, Before and Context count the lines to show after, before and around each match.
	After   int `json:"after,omitempty"`
	Before  int `json:"before,omitempty"`
	Context int `json:"context,omitempty"`
	// HeadLimit is the most lines to print; 0 means as many as fit.
	HeadLimit *int `json:"head_limit,omitempty"`
	// Offset is the number of lines of output to skip.
	Offset    int  `json:"offset,omitempty"`
	Multiline bool `json:"multiline,omitempty"`
}

// UnmarshalJSON also takes grep's own flags as names, which many models are used to. They are not
// offered, since Gemini refuses a tool with a parameter that does not start with a letter or an underscore.
func (a *GrepArgs) UnmarshalJSON(data []byte) error {
	type named GrepArgs
	var flags struct {
		I bool `json:"-i"`
		A int  `json:"-A"`
		B int  `json:"-B"`
		C int  `json:"-C"`
	}
	err := cmp.Or(json.Unmarshal(data, (*named)(a)), json.Unmarshal(data, &flags))
	a.IgnoreCase, a.After, a.Before, a.Context = a.IgnoreCase || flags.I, cmp.Or(flags.A, a.After), cmp.Or(flags.B, a.Before), cmp.Or(flags.C, a.Context)
	return err
}

// Validate implements [Args].
func (a GrepArgs) Validate() error {
	switch {
	case a.OutputMode != "" && a.OutputMode != ShowContent && a.OutputMode != ShowFiles && a.OutputMode != ShowCount:
		return fmt.Errorf("output_mode must be %s, %s or %s", ShowContent, ShowFiles, ShowCount)
	case min(a.After, a.Before, a.Context) < 0, max(a.After, a.Before, a.Context) > maxContextLines:
		return fmt.Errorf("after, before and context (-A, -B and -C) must be from 0 to %d", maxContextLines)
	case a.HeadLimit != nil && *a.HeadLimit < 0:
		return errors.New("head_limit cannot be negative")
	case a.Offset < 0, a.Offset > maxGrepOffset:
		return fmt.Errorf("offset must be from 0 to %d: narrow the search instead", maxGrepOffset)
	case len(a.Glob) > maxPatternBytes:
		return bounded("glob", a.Glob, maxPatternBytes)
	}
	return bounded("pattern", a.Pattern, maxPatternBytes)
}

// Tool implements [Args].
func (GrepArgs) Tool() Tool {
	return Tool{
		Name: "Grep", Level: risk.Low, Reason: "only reads", Needs: SearchWorkspace,
		Description: "Search workspace files for a regular expression (RE2). Honours .gitignore.",
		Schema: Schema(`"pattern"`, `"pattern":{"type":"string"},"path":{"type":"string"},`+
			`"glob":{"type":"string","description":"Only such files, as *.go"},`+
			`"output_mode":{"type":"string","enum":["content","files_with_matches","count"]},`+
			`"ignore_case":{"type":"boolean"},`+
			`"context":{"type":"integer","description":"Lines around each match; also before and after"},`+
			`"before":{"type":"integer"},"after":{"type":"integer"},`+
			`"head_limit":{"type":"integer"},"offset":{"type":"integer"},"multiline":{"type":"boolean"}`),
	}
}

// Operands implements [Args].
func (a GrepArgs) Operands() (subject, path string) { return a.Pattern, a.Path }

func (a GrepArgs) run(r request) (Output, error) { return textOutput(grep(r.location(), a)) }

// search is one run of Grep.
type search struct {
	*matcher
	mode          OutputMode
	numbered      bool
	before, after int
	// skip and limit choose the lines of output that are shown.
	skip, limit int
	stopped     atomic.Bool
}

// findings is what the search of some files gave.
type findings struct {
	lines []string
	// problems names the files that could not be searched to their end.
	problems []string
	err      error
}

func grep(at location, args GrepArgs) (string, error) {
	m, err := newMatcher(args)
	if err != nil {
		return "", err
	}
	filter, err := newFileFilter(at, args)
	if err != nil {
		return "", err
	}
	s := &search{
		matcher: m, mode: cmp.Or(args.OutputMode, ShowContent), numbered: args.LineNumbers == nil || *args.LineNumbers,
		before: cmp.Or(args.Before, args.Context), after: cmp.Or(args.After, args.Context),
		skip: args.Offset, limit: defaultGrepLines,
	}
	if args.HeadLimit != nil {
		s.limit = min(cmp.Or(*args.HeadLimit, maxGrepLines), maxGrepLines)
	}
	r := &report{search: s}
	if info, statErr := os.Lstat(at.path); statErr == nil && info.IsDir() {
		err = s.searchFolder(at, filter, r)
	} else {
		err = s.searchFile(at, r)
	}
	return r.String(), err
}

func (s *search) newScanner() *scanner { return &scanner{search: s, buffer: make([]byte, scanBytes)} }

func (s *search) searchFile(at location, r *report) error {
	f, err := at.open()
	if err != nil {
		return err
	}
	defer f.close()
	scanner := s.newScanner()
	if err := scanner.scan(f, func() location { return at }); err != nil && len(scanner.found) == 0 {
		return at.failed("search", err)
	} else if err != nil {
		r.problems = []string{fmt.Sprintf("%s (%v)", at, err)}
	}
	r.add(scanner.found)
	return nil
}

// searchFolder walks in one goroutine, searches batches in several, and reports in the order of the walk.
func (s *search) searchFolder(at location, filter fileFilter, r *report) error {
	type task struct {
		batch
		done chan findings
	}
	// Searchers often wait for the supervisor, and keep their slots meanwhile. Little of the heap lives long.
	searchers := min(runtime.NumCPU()+2, maxSearchers)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(searchers + 2))
	defer debug.SetGCPercent(debug.SetGCPercent(searchGCPercent))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(searchMemory))
	tasks, inOrder := make(chan task, batchesAhead), make(chan task, batchesAhead)
	var group sync.WaitGroup
	var walkErr, searchErr error
	group.Go(func() {
		defer close(tasks)
		defer close(inOrder)
		walkErr = walker{enter: filter.enter, want: filter.want, visit: func(b batch) bool {
			t := task{b, make(chan findings, 1)}
			inOrder <- t
			tasks <- t
			return !s.stopped.Load()
		}}.walk(at)
	})
	for range searchers {
		group.Go(func() {
			scanner := s.newScanner()
			for t := range tasks {
				t.done <- scanner.scanBatch(t.batch)
			}
		})
	}
	for t := range inOrder {
		if found := <-t.done; !s.stopped.Load() {
			r.add(found.lines)
			r.problems = append(r.problems, found.problems...)
			searchErr = found.err
			s.stopped.Store(r.full || searchErr != nil)
		}
	}
	group.Wait()
	return errors.Join(walkErr, searchErr)
}

func (s *scanner) scanBatch(b batch) findings {
	if s.stopped.Load() {
		return findings{}
	}
	descriptors, err := b.open()
	found := findings{err: err}
	s.found = nil
	for i, fd := range descriptors {
		if fd < 0 {
			continue
		}
		if file := func() location { return b.start.join(b.files[i].path) }; !s.isFull() {
			if err := s.scan(descriptor(fd), file); err != nil && !errors.Is(err, errBinary) {
				found.problems = append(found.problems, fmt.Sprintf("%s (%v)", file(), err))
			}
		}
		descriptor(fd).close()
	}
	found.lines = s.found
	return found
}

// report is the page of output that was asked for.
type report struct {
	*search
	text strings.Builder
	// seen counts the lines so far, those skipped included.
	seen     int
	full     bool
	problems []string
}

func (r *report) add(lines []string) {
	for _, line := range lines {
		switch {
		case r.seen == 0 && line == groupSeparator && r.mode == ShowContent:
			continue
		case r.seen < r.skip:
		case r.seen == r.skip+r.limit, r.text.Len()+len(line) >= pageBytes:
			r.full = true
			return
		default:
			r.text.WriteString(line + "\n")
		}
		r.seen++
	}
}

func (r *report) String() string {
	text := r.text.String()
	switch {
	case r.full && r.seen <= maxGrepOffset:
		text += fmt.Sprintf("[More results follow: narrow the search, or continue with offset %d.]\n", r.seen)
	case r.full:
		text += "[More results follow: narrow the search.]\n"
	case r.seen == 0:
		text = "No matches. " + skippedNote + "\n"
	case text == "":
		text = fmt.Sprintf("No results past offset %d: there are %d.\n", r.skip, r.seen)
	}
	if len(r.problems) > 0 {
		text += fmt.Sprintf("[%s not searched to the end: %s]\n",
			notes.Count(len(r.problems), "file"), cut(strings.Join(r.problems[:min(len(r.problems), maxProblems)], "; "), 1000))
	}
	return text
}
