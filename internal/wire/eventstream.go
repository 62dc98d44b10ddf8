package wire

import (
	"bytes"
	"encoding/binary"

	"github.com/aws/smithy-go/eventstream"
)

// A message of an AWS event stream starts with its length, and has at least a prelude and two checksums.
const (
	messageLengthBytes = 4
	shortestMessage    = 16
)

// eventStreamFramer frames application/vnd.amazon.eventstream. The library's
// decoder pulls its input, so it is given one whole message at a time.
type eventStreamFramer struct {
	decoder *Decoder
	library *eventstream.Decoder
	message buffer
	// toSkip is what is left of a message that cannot be held.
	toSkip int64
}

func newEventStreamFramer(d *Decoder) framer {
	f := &eventStreamFramer{decoder: d, library: eventstream.NewDecoder(), message: d.newBuffer()}
	f.message.limit = max(f.message.limit, shortestMessage)
	return f
}

func (f *eventStreamFramer) write(p []byte) {
	for len(p) > 0 && !f.decoder.Unreadable {
		if f.toSkip > 0 {
			n := min(f.toSkip, int64(len(p)))
			f.toSkip, p = f.toSkip-n, p[n:]
			continue
		}
		missing := f.length() - int64(len(f.message.bytes))
		n := min(missing, int64(len(p)))
		if !f.message.add(p[:n]) {
			f.decoder.skip(EventTooLarge)
			f.message.reset()
			f.toSkip = missing
			continue
		}
		p = p[n:]
		if f.length() == int64(len(f.message.bytes)) {
			f.read()
		}
	}
}

// length is that of the current message, as far as it is known.
func (f *eventStreamFramer) length() int64 {
	if len(f.message.bytes) < messageLengthBytes {
		return messageLengthBytes
	}
	return max(int64(binary.BigEndian.Uint32(f.message.bytes)), shortestMessage)
}

func (f *eventStreamFramer) read() {
	defer f.message.reset()
	// The payload is moved towards the start of the buffer that it is read from.
	message, err := f.library.Decode(bytes.NewReader(f.message.bytes), f.message.bytes)
	if err != nil {
		// With one length in doubt, no later message can be found.
		f.decoder.giveUp(Malformed)
		return
	}
	header := func(name string) string {
		if v := message.Headers.Get(name); v != nil {
			return v.String()
		}
		return ""
	}
	switch header(":message-type") {
	case "exception":
		f.decoder.failWith(statusOfError(header(":exception-type")))
	case "error":
		f.decoder.failWith(statusOfError(header(":error-code")))
	default:
		f.decoder.readBedrockMessage(header(":event-type"), message.Payload)
	}
}

func (f *eventStreamFramer) end() {}
