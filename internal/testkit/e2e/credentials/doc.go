// Package credentials tests that real programs can use a token through the jail, and never see it.
package credentials
