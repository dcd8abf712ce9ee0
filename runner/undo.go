package runner

import "fmt"

// summarize returns the last line of a Bash result.
func (r *Runner) summarize(c Changes) string {
	if c.Created+c.Modified+c.Deleted == 0 {
		return ""
	}
	return fmt.Sprintf("Files: %d created, %d modified, %d deleted.", c.Created, c.Modified, c.Deleted)
}
