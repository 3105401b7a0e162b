// Moesim simulates clusters that serve Mixture-of-Experts models. Run it with
// no arguments for its commands.
package main

import (
	"os"

	"moesim/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr)) }
