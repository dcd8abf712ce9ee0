package tools

import (
	"errors"
	"fmt"

	"marex/risk"
)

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

// Tool implements [Args].
func (WriteArgs) Tool() Tool {
	return Tool{
		Name: "Write", Level: risk.Medium, Reason: "changes a file", Needs: ChangeFile,
		Description: "Create a file and its folders, or replace all of one.",
		Schema:      Schema(`"file_path","content"`, `"file_path":{"type":"string"},"content":{"type":"string"}`),
	}
}

// Operands implements [Args].
func (a WriteArgs) Operands() (subject, path string) { return a.FilePath, a.FilePath }

// Texts implements [Change].
func (a WriteArgs) Texts() (before, after string) { return "", *a.Content }

func (a WriteArgs) run(r request) (Output, error) {
	c := r.change()
	return c.apply(func(before snapshot) ([]byte, string, error) {
		content := []byte(*a.Content)
		if before.file == nil {
			return content, fmt.Sprintf("Created %s (%s).", c.at, size(int64(len(content)))), nil
		}
		summary := fmt.Sprintf("Wrote %s (%s).", c.at, size(int64(len(content))))
		if was, is := describeFormat(before.content), describeFormat(content); was != is {
			summary += fmt.Sprintf(" It was %s and is now %s; Edit keeps a file's format.", was, is)
		}
		return content, summary, nil
	})
}
