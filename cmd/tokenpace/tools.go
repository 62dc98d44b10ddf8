package main

// tools are the commands beside serve.
type tools struct{}
