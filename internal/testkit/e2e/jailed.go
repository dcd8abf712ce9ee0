package e2e

import (
	"os/exec"
	"slices"
	"strings"
)

// Jailed runs a Bash script through `marex run` with the flags. The script stops at its first failure.
func (s *Scratch) Jailed(script string, flags ...string) Result {
	s.t.Helper()
	return s.Run(slices.Concat([]string{"run"}, flags, []string{"--", "bash", "-euo", "pipefail", "-c", script})...)
}

// Untouched fails the test if a name, size or time in the folders changes before the returned
// function is called, or else before the test ends.
func (s *Scratch) Untouched(folders ...string) (check func()) {
	s.t.Helper()
	list := func() []string {
		output, err := exec.Command("find", slices.Concat(folders, []string{"-printf", `%p %s %T@\n`})...).Output()
		s.must(err)
		return strings.Split(string(output), "\n")
	}
	before, checked := list(), false
	check = func() {
		s.t.Helper()
		if checked {
			return
		}
		checked = true
		changes := map[string]int{}
		for _, entry := range before {
			changes[entry]--
		}
		for _, entry := range list() {
			changes[entry]++
		}
		for entry, change := range changes {
			if change != 0 {
				s.t.Errorf("the host's files were written to: %+d %s", change, entry)
			}
		}
	}
	s.t.Cleanup(check)
	return check
}
