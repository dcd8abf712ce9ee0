// Command marex is a terminal coding agent whose tools run in a kernel jail.
package main

import (
	"os"

	"marex/internal/front/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
