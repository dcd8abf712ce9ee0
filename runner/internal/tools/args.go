package tools

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const (
	maxPatternBytes = 16 << 10
	maxURLBytes     = 16 << 10
	maxContextLines = 1000
	maxGrepOffset   = 10_000
)

// Args is the arguments of one tool, as a model sends them. Bodies act on
// [Job.Path], never on the path in here.
type Args interface {
	// Validate reports what is wrong that can be seen without touching a file.
	Validate() error
	// put stores the arguments in their field of a request.
	put(*request)
}

// ReadArgs asks for lines of a file. Offset counts from 1; 0 means the default for either.
type ReadArgs struct {
	FilePath string `json:"file_path"`
	Offset   int    `json:"offset,omitempty"`
	Limit    int    `json:"limit,omitempty"`
}

// Validate implements [Args].
func (a ReadArgs) Validate() error {
	if a.Offset < 0 || a.Limit < 0 {
		return errors.New("offset and limit cannot be negative: offset is the first line to show, counted from 1")
	}
	return required("file_path", a.FilePath)
}

// WriteArgs asks for a file to hold exactly Content.
type WriteArgs struct {
	FilePath string `json:"file_path"`
	// Content is a pointer so that leaving it out does not empty the file.
	Content *string `json:"content"`
}

// Validate implements [Args].
func (a WriteArgs) Validate() error {
	switch {
	case a.Content == nil:
		return errors.New(`content is required; give "" for an empty file`)
	case len(*a.Content) > maxFileBytes:
		return fmt.Errorf("content is over %s: write the file in parts with Bash", size(maxFileBytes))
	}
	return required("file_path", a.FilePath)
}

// EditArgs asks for text in a file to be replaced.
type EditArgs struct {
	FilePath  string `json:"file_path"`
	OldString string `json:"old_string"`
	// NewString is a pointer so that leaving it out does not delete the text.
	NewString  *string `json:"new_string"`
	ReplaceAll bool    `json:"replace_all,omitempty"`
}

// Validate implements [Args].
func (a EditArgs) Validate() error {
	switch {
	case a.OldString == "":
		return errors.New("old_string is empty: give the text to replace, or use Write to make a whole file")
	case a.NewString == nil:
		return errors.New(`new_string is required; give "" to delete the text`)
	case a.OldString == *a.NewString:
		return errors.New("old_string and new_string are the same, so there is nothing to change")
	}
	return required("file_path", a.FilePath)
}

// ListDirArgs asks for the entries of a folder.
type ListDirArgs struct {
	Path string `json:"path,omitempty"`
}

// Validate implements [Args].
func (ListDirArgs) Validate() error { return nil }

// GlobArgs asks for the files under a folder whose paths match a pattern.
type GlobArgs struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path,omitempty"`
}

// Validate implements [Args].
func (a GlobArgs) Validate() error { return bounded("pattern", a.Pattern, maxPatternBytes) }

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
	IgnoreCase bool       `json:"-i,omitempty"`
	// LineNumbers are shown unless it is false.
	LineNumbers *bool `json:"-n,omitempty"`
	After       int   `json:"-A,omitempty"`
	Before      int   `json:"-B,omitempty"`
	Around      int   `json:"-C,omitempty"`
	// Context is another name for Around.
	Context int `json:"context,omitempty"`
	// HeadLimit is the most lines to print; 0 means as many as fit.
	HeadLimit *int `json:"head_limit,omitempty"`
	// Offset is the number of lines of output to skip.
	Offset    int  `json:"offset,omitempty"`
	Multiline bool `json:"multiline,omitempty"`
}

// Validate implements [Args].
func (a GrepArgs) Validate() error {
	switch {
	case a.OutputMode != "" && a.OutputMode != ShowContent && a.OutputMode != ShowFiles && a.OutputMode != ShowCount:
		return fmt.Errorf("output_mode must be %s, %s or %s", ShowContent, ShowFiles, ShowCount)
	case min(a.After, a.Before, a.Around, a.Context) < 0, max(a.After, a.Before, a.Around, a.Context) > maxContextLines:
		return fmt.Errorf("-A, -B and -C must be from 0 to %d", maxContextLines)
	case a.HeadLimit != nil && *a.HeadLimit < 0:
		return errors.New("head_limit cannot be negative")
	case a.Offset < 0, a.Offset > maxGrepOffset:
		return fmt.Errorf("offset must be from 0 to %d: narrow the search instead", maxGrepOffset)
	case len(a.Glob) > maxPatternBytes:
		return bounded("glob", a.Glob, maxPatternBytes)
	}
	return bounded("pattern", a.Pattern, maxPatternBytes)
}

// WebFetchArgs asks for a page.
type WebFetchArgs struct {
	URL string `json:"url"`
}

// Validate implements [Args].
func (a WebFetchArgs) Validate() error {
	if err := bounded("url", a.URL, maxURLBytes); err != nil {
		return err
	}
	_, err := parseWebURL(a.URL)
	return err
}

// WebSearchArgs asks a search engine.
type WebSearchArgs struct {
	Query string `json:"query"`
}

// Validate implements [Args].
func (a WebSearchArgs) Validate() error {
	return bounded("query", strings.TrimSpace(a.Query), maxURLBytes/4)
}

func (a ReadArgs) put(r *request)      { r.Read = &a }
func (a WriteArgs) put(r *request)     { r.Write = &a }
func (a EditArgs) put(r *request)      { r.Edit = &a }
func (a ListDirArgs) put(r *request)   { r.ListDir = &a }
func (a GlobArgs) put(r *request)      { r.Glob = &a }
func (a GrepArgs) put(r *request)      { r.Grep = &a }
func (a WebFetchArgs) put(r *request)  { r.WebFetch = &a }
func (a WebSearchArgs) put(r *request) { r.WebSearch = &a }

func required(name, value string) error {
	if value == "" {
		return fmt.Errorf("%s is required", name)
	}
	return nil
}

func bounded(name, value string, limit int) error {
	if len(value) > limit {
		return fmt.Errorf("%s is over %s", name, size(int64(limit)))
	}
	return required(name, value)
}

func parseWebURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("the URL must be whole and start with http:// or https://")
	}
	return parsed, nil
}
