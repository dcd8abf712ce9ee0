// Package work holds the tests that ordinary development work passes in the
// jail with no configuration. They run the real programs through `marex run`,
// in both jail modes, as root and as an ordinary user.
package work
