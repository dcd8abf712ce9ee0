// Package early gives a jail a head start. It imports so little that an init
// function which uses nothing else runs before nearly all of a program's others.
package early

import "marex/jail/internal/launch"

// Start starts the helper process of the next jail.Open, which then takes less time.
// It returns at once. A helper that is never used ends with this process.
func Start() { launch.StartAhead() }
