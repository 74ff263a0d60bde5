// Headwater runs one stream pipeline over many sites. See `headwater --help`.
package main

import (
	"os"
	_ "time/tzdata" // Edge machines often have no zone database.

	"github.com/headwater/headwater/internal/cli"
)

func main() { os.Exit(cli.Main()) }
