//go:build !unchecked

package notify

// Unchecked is true only in the test that shows what Landlock holds without the supervisor's checks.
const Unchecked = false
