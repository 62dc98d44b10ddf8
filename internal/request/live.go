package request

import "time"

// Arrival is a request at t0.
type Arrival struct {
	At        time.Time
	Model     string
	Operation string
	// Stream is what the request asked for; the reply may differ.
	Stream  bool
	Probe   bool
	Choices int   // asked for, over all its prompts; at least 1
	Bytes   int64 // size of the request body; 0 if unknown
	// MayHold says that the request offers tools or hides its reasoning, so the
	// engine may be decoding it long before anything is shown.
	MayHold bool
	// Unmeasured says that the reply will not be read, so the request is load and nothing else.
	Unmeasured bool
	// InputTokens and CachedTokens are known in advance only in a replay, and
	// are 0 otherwise: a live server names them when the request ends.
	InputTokens  int64
	CachedTokens int64
}

// Output is the progress of a stream's first choice since its previous Output.
// The first Output of a request is the engine's first token, unless it is Held.
// The first that is not Textless is at t1.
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
	// Stops means that a Coarse stream is known to give nothing more for a while.
	Stops bool
	// Disturbed means that a slow client or a starved sidecar held the stream
	// up, so the time since the previous Output says nothing of the server.
	// It says nothing of the Outputs that follow.
	Disturbed bool
	// Textless means a token that showed nothing, as behind a stop string. It is a step like any other.
	Textless bool
	// Held means that the event released tokens that were made while nothing was
	// shown. The time since the previous Output, or since t0, was spent on that
	// many steps: Tokens of them, if known. It is no step, stall or queue.
	Held bool
	// Holding means that the engine may go on in silence from here. Only the
	// next Output tells such a silence from a stall, by being Held.
	Holding bool
}

// Progress is what a stream has shown besides the output of its first choice.
// It is sent when it changes, and each one replaces the last.
type Progress struct {
	At time.Time
	// Opened is when the reply's first event came, if that had no output; else zero.
	// Some servers send it with the engine's first token and others at once:
	// the record's FirstToken says afterwards which it was.
	Opened time.Time
	// Seen counts the choices that have given a token, and Ended those of them
	// that have finished. They are kept up only where several were asked for or came.
	Seen, Ended int
	// FirstEnded says that the first choice has finished, so that no Output will follow.
	FirstEnded bool
}
