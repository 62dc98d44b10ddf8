package main

// tools are the commands beside serve.
type tools struct {
	Report   reportCommand   `cmd:"" help:"Turn request logs into tables, JSON or a page with charts."`
	Replay   replayCommand   `cmd:"" help:"Rerun the phase estimator and the detector over request logs."`
	Estimate estimateCommand `cmd:"" help:"Work out how long a reply, or an agent's loop, will take."`
}
