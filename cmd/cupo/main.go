// Command cupo enforces an HTTP API's rate limits and quotas from one policy file.
package main

import (
	"os"

	"github.com/cupo/cupo/internal/cli"
)

func main() { os.Exit(cli.Main()) }
