// Package version says which build of marex this is.
package version

import "runtime/debug"

// Number is the release that this source is, or will become. The Makefile reads it from this line.
const Number = "0.1.0"

// commit is set by the Makefile.
var commit string

// Commit returns the commit that the binary was built from, or "unknown".
func Commit() string {
	if commit != "" {
		return commit
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value[:min(12, len(setting.Value))]
			}
		}
	}
	return "unknown"
}
