// Package traffic is what the phase estimator and the detector are told about
// requests while they run, whether live or from a log.
package traffic

import "time"

// Arrival is a request at t0.
type Arrival struct {
	At        time.Time
	Model     string
	Operation string
	// Stream is what the request asked for; the reply may differ.
	Stream  bool
	Probe   bool
	Choices int   // at least 1
	Bytes   int64 // size of the request body; 0 if unknown
	// InputTokens and CachedTokens are known in advance only in a replay, and
	// are 0 otherwise: a live server names them when the request ends.
	InputTokens  int64
	CachedTokens int64
}

// Output is the progress of a stream's first choice since its previous Output.
// The first Output of a request is its first token, at t1.
//
// Outputs of one request are in time order. Live, those of different requests
// can be out of order by as long as a goroutine waits for its turn.
type Output struct {
	At time.Time
	// Events is the number of output events since the previous Output: 1,
	// unless Coarse.
	Events float64
	// Tokens is the number of tokens in those events, or 0 if unknown.
	Tokens float64
	// Coarse means that At is no event's arrival time: the Output sums up to a
	// second of a stream, as when a log has no gaps and decode is spread evenly.
	Coarse bool
	// Disturbed means that a slow client or a starved sidecar held the stream
	// up, so the time since the previous Output says nothing of the server.
	Disturbed bool
}

// Engine is a reading of the inference server's own gauges.
type Engine struct {
	At      time.Time
	Running float64
	Waiting float64
}
