package runner

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"marex/approvals"
	"marex/runner/internal/secrets"
)

// MaxRevealBytes is the size of the largest file that reveal opens, since each of its values is looked for in all output.
const MaxRevealBytes = 64 << 10

// revealed returns those of the files in reveal that calls may read, having added their values to what is redacted.
// A file whose values cannot be redacted stays hidden.
func (inv *invocation) revealed(standing approvals.Standing) (files []string) {
	for _, file := range standing.Revealed {
		switch text, err := readSettings(file); {
		case err == nil:
			inv.runner.addValues(secrets.InFile(text))
			files = append(files, file)
		case errors.Is(err, unix.ELOOP): // a symlink, which has no values of its own
			files = append(files, file)
		case inv.action.needs.shell && !errors.Is(err, fs.ErrNotExist):
			inv.note("%s is in reveal, but stays hidden: %v.", file, err)
		}
	}
	return files
}

// readSettings returns the text of a hidden file. Only the redaction sees it.
func readSettings(path string) (string, error) {
	// A command may have put a symlink on the way, or a FIFO at the end.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return "", err
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	content, err := io.ReadAll(io.LimitReader(file, MaxRevealBytes+1))
	switch text := string(content); {
	case err != nil:
		return "", err
	case len(text) > MaxRevealBytes:
		return "", fmt.Errorf("it is past the limit of %d KiB", MaxRevealBytes>>10)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", errors.New("it is not UTF-8, so its values cannot be redacted")
	default:
		return text, nil
	}
}

// addVariables redacts the values of those of the variables that look secret.
func (r *Runner) addVariables(names []string) {
	for _, name := range names {
		r.addValues(secrets.InVariable(name, r.getenv(name)))
	}
}

func (r *Runner) addValues(values []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.secrets = r.secrets.with(values...)
}
