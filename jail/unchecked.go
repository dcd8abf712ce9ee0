//go:build unchecked

package jail

// This tag switches the supervisor's checks off. Only a test file defines the name below, so no program can be built with it.
const _ = theUncheckedTagIsOnlyForTests
