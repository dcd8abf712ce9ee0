//go:build unchecked

package notify

// Unchecked switches the supervisor's checks off. With this tag, package jail compiles only into its own test.
const Unchecked = true
