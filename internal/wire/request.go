package wire

// Request is what a request body says of itself.
type Request struct {
	Model   string
	Stream  bool
	Choices int // at least 1
}

// RequestScanner reads a request body of any size, in pieces, in constant memory.
type RequestScanner struct {
	route Route
	skim  skimmer
}

// NewRequestScanner returns a scanner for a request to route.
func NewRequestScanner(route Route) *RequestScanner {
	return &RequestScanner{route: route, skim: skimmer{wanted: isRequestKey}}
}

func isRequestKey(key []byte) bool {
	switch string(key) {
	case "model", "stream", "n", "generationConfig", "candidateCount":
		return true
	}
	return false
}

// Write reads the next piece of the body.
func (s *RequestScanner) Write(p []byte) { s.skim.write(p) }

// Request gives what has been read so far.
func (s *RequestScanner) Request() Request {
	req := Request{Model: s.route.Model, Stream: s.route.streams != onRequest, Choices: 1}
	// Of keys that repeat, the last counts, as it does for the servers' parsers.
	// The brace ends a body that has been read only in part.
	for key, v := range value(append(s.skim.out, '}')).members() {
		switch string(key) {
		case "model":
			if v.size() > 0 && !s.route.pathNamesModel {
				req.Model = v.text()
			}
		case "stream":
			if v.isBool() && s.route.streams != always {
				req.Stream = v.isTrue()
			}
		case "generationConfig":
			v = v.get("candidateCount")
			fallthrough
		case "n":
			req.Choices = int(min(max(v.count(), 1), MaxChoices))
		}
	}
	return req
}
