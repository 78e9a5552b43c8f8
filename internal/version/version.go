// Package version tells which release this is.
package version

import "runtime/debug"

// String is the module version, which go build takes from the repository's tag or commit.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
