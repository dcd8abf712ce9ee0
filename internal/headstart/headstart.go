// Package headstart has the jail of `marex run` start up while the other packages are initialised.
package headstart

import (
	"os"

	"marex/jail/early"
)

func init() {
	if len(os.Args) > 0 && IsRun(os.Args[1:]) {
		early.Start()
	}
}

// IsRun reports whether the arguments start with the command run.
func IsRun(args []string) bool { return len(args) > 0 && args[0] == "run" }
