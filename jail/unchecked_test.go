//go:build unchecked

package jail

const theUncheckedTagIsOnlyForTests = true
