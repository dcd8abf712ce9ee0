// Package remotes has the tests in which the real binary lets git fetch, push and sign as the user.
package remotes
