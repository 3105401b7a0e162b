// Package buildinfo says which version of moesim is running.
package buildinfo

import "runtime/debug"

// release is set by the release script, through the linker.
var release string

// Version returns the release, or else the module version that Go stamped on the build.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
