// Package undo tests undo through the built binary, beside a user's builds, servers and edits, and on a full disk.
package undo
