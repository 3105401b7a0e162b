// Moesim simulates clusters that serve Mixture-of-Experts models. Run it with
// no arguments for its commands.
package main

import (
	"os"
	"runtime"

	"moesim/internal/cli"
)

func main() {
	// The collector counts this, so a short command ends before its first cycle. Nothing touches it, so it takes no memory.
	ballast := make([]byte, 12<<20)
	status := cli.Main(os.Args[1:], os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	os.Exit(status)
}
