// Command write saves the test model to a file:
//
//	cd e2e && go run ./testmodel/write tiny.gguf
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/tokenpace/tokenpace/e2e/testmodel"
)

func main() {
	size := testmodel.DefaultSize()
	flag.IntVar(&size.Layers, "layers", size.Layers, "number of layers")
	flag.IntVar(&size.Width, "width", size.Width, "embedding length, a multiple of 64")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: write [flags] FILE.gguf")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := testmodel.WriteFile(flag.Arg(0), size); err != nil {
		fmt.Fprintln(os.Stderr, "write:", err)
		os.Exit(1)
	}
}
