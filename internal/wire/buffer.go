package wire

// Budget grants the memory that reading one request and its reply may hold.
// Its owner takes back whatever is left when the request ends.
type Budget interface {
	// Take says whether that many more bytes may be held. It never waits.
	Take(bytes int) bool
	Give(bytes int)
}

// Unlimited is a Budget that grants everything.
type Unlimited struct{}

// Take implements Budget.
func (Unlimited) Take(int) bool { return true }

// Give implements Budget.
func (Unlimited) Give(int) {}

// keptBuffer is the largest buffer that a stream keeps between events, and holds without asking.
const keptBuffer = 4 << 10

// buffer holds bytes that span several writes, up to a limit and within a budget.
type buffer struct {
	bytes  []byte
	limit  int
	budget Budget
}

// add appends all of p, or else nothing.
func (b *buffer) add(p []byte) bool {
	size := len(b.bytes) + len(p)
	if size > b.limit {
		return false
	}
	if size > cap(b.bytes) {
		room := min(max(size, 2*cap(b.bytes)), b.limit)
		if owed := charge(room) - charge(cap(b.bytes)); owed > 0 && !b.budget.Take(owed) {
			return false
		}
		b.bytes = append(make([]byte, 0, room), b.bytes...)
	}
	b.bytes = append(b.bytes, p...)
	return true
}

func (b *buffer) reset() {
	if held := charge(cap(b.bytes)); held > 0 {
		b.budget.Give(held)
	}
	b.bytes = emptied(b.bytes)
}

func charge(capacity int) int { return max(capacity-keptBuffer, 0) }

func emptied(bytes []byte) []byte {
	if cap(bytes) > keptBuffer {
		return nil
	}
	return bytes[:0]
}
