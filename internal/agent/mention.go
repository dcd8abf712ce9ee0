package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"marex/internal/model"
)

const (
	maxAttachments = 20
	maxPathBytes   = 4096
)

// attachments reads the files, and lists the folders, that the text mentions as @path or @"a path".
// A mention that names nothing, such as a decorator or a user name, is just text.
func (t *turn) attachments(ctx context.Context, text string) []model.Part {
	var attached []model.Part
	var guidance []string
	seen := map[string]bool{}
	for _, mention := range mentions(text) {
		path, folder, ok := t.locate(mention)
		if !ok || seen[path] || ctx.Err() != nil {
			continue
		}
		if seen[path] = true; len(seen) > maxAttachments {
			t.notice("Only the first %d files were attached.", maxAttachments)
			break
		}
		call := ownCall("Read", "file_path", path)
		if folder {
			call = ownCall("ListDir", "path", path)
		}
		result := t.use(ctx, call)[0]
		if _, remark := unnumbered(result.Output); !folder && !result.Failed && len(result.Images) == 0 && remark != "" {
			t.notice("%s was not attached whole: %s", path, remark)
		}
		for _, note := range t.folderGuidance(ctx, call) {
			if !slices.Contains(guidance, note) {
				guidance = append(guidance, note)
			}
		}
		attached = append(attached, sourced(model.FromTool, fmt.Sprintf("<attached path=%q>\n%s\n</attached>", path, result.Output)))
		attached = append(attached, result.extras()...)
	}
	return append(attached, guidanceParts(guidance)...)
}

// locate finds what a mention names, with or without the punctuation of its sentence. It opens nothing.
func (a *Agent) locate(mention string) (path string, folder, ok bool) {
	if rest, inHome := strings.CutPrefix(mention, "~/"); inHome {
		mention = filepath.Join(os.Getenv("HOME"), rest)
	}
	for _, path := range []string{mention, strings.TrimRightFunc(mention, unicode.IsPunct)} {
		if strings.Trim(path, "/") == "" {
			continue
		}
		full := path
		if !filepath.IsAbs(path) {
			full = filepath.Join(a.runner.Dir(), path)
		}
		if info, err := os.Stat(full); err == nil {
			return path, info.IsDir(), true
		}
	}
	return "", false, false
}

// mentions returns what follows each @ that starts a word.
func mentions(text string) []string {
	var found []string
	for {
		before, after, ok := strings.Cut(text, "@")
		if !ok {
			return found
		}
		ends := unicode.IsSpace
		if quoted, ok := strings.CutPrefix(after, `"`); ok {
			after, ends = quoted, func(r rune) bool { return r == '"' || r == '\n' }
		}
		end := strings.IndexFunc(after, ends)
		if end < 0 {
			end = len(after)
		}
		last, _ := utf8.DecodeLastRuneInString(before)
		if (before == "" || unicode.IsSpace(last) || last == '(') && end > 0 && end <= maxPathBytes {
			found = append(found, after[:end])
		}
		text = after[end:]
	}
}
