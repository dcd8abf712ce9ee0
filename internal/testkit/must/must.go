// Package must is test support for steps that are not what a test is about, and whose failure makes it pointless.
package must

// Do panics if there is an error.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get returns the value, or panics if there is an error.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}
