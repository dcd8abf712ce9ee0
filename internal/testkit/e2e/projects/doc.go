// Package projects holds the tests that run real package managers and build tools in the jail, with
// packages from their real registries. `make test-projects` installs the programs and runs them.
// Anywhere else they skip, so `make test` needs no network.
package projects
