package supervisor

import (
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
)

// noteTemp remembers a temporary name that the command has made.
func (c *Call) noteTemp(path string) {
	if !c.DiscardsTemps || !strings.HasSuffix(path, guard.TempSuffix) {
		return
	}
	if made, err := identify(path); err == nil {
		c.temps = append(c.temps, temp{path, made})
	}
}

type temp struct {
	path string
	made identity
}

// discardTemps removes the temporary names that the command, which has ended, did not get to rename.
func (c *Call) discardTemps() {
	for _, t := range c.temps {
		c.Jail.Exclusively(func() {
			if now, err := identify(t.path); err == nil && now == t.made {
				n := &node{path: t.path}
				defer n.close()
				_ = n.inParent(func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) }) // or the next save replaces it
			}
		})
	}
}
