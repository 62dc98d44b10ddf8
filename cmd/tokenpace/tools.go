package main

// tools are the commands beside serve.
type tools struct {
	Replay replayCommand `cmd:"" help:"Rerun the phase estimator and the detector over request logs."`
}
