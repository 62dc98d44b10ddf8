// Package labels bounds and cleans the text that clients can put into a metric label.
package labels

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Other is the label of every value that has none of its own.
const Other = "_other"

// MaxBytes is the length at which a value is cut.
const MaxBytes = 200

const (
	// regularUses is how often a value is seen before it counts as real.
	regularUses = 3
	// displaceAfter is how long a regular value must be unused to lose its place to another.
	displaceAfter = 10 * time.Minute
	// maxCandidates bounds the memory for values that wait for a place.
	maxCandidates = 1024
)

// Clean makes text safe for a label or a log line: valid UTF-8 of at most
// MaxBytes, without control characters.
func Clean(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return utf8.RuneError
		}
		return r
	}, text[:min(len(text), MaxBytes+utf8.UTFMax)])
	if len(text) > MaxBytes {
		end := MaxBytes
		for !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end]
	}
	return strings.Clone(text)
}

// Set is a bounded set of values that have a label of their own. When it is
// full, a value that keeps coming displaces one that came once or has gone
// quiet, so made-up names cannot keep a real one out. It is not safe for
// concurrent use.
type Set struct {
	limit      int
	ttl        time.Duration
	onDrop     func(value string)
	members    map[string]*member
	candidates map[string]int
}

type member struct {
	lastUse time.Time
	uses    int
	holders int
}

// NewSet returns a set of at most limit values. It calls onDrop for each value
// that is displaced, or unused for ttl.
func NewSet(limit int, ttl time.Duration, onDrop func(value string)) *Set {
	return &Set{limit: limit, ttl: ttl, onDrop: onDrop, members: map[string]*member{}, candidates: map[string]int{}}
}

// Hold returns value and keeps it in the set until Release, if it is a member,
// and otherwise returns Other.
func (s *Set) Hold(value string) string {
	m := s.members[value]
	if m == nil {
		return Other
	}
	m.holders++
	m.uses++
	return value
}

// Release undoes a Hold, given what it returned.
func (s *Set) Release(label string, now time.Time) {
	if m := s.members[label]; m != nil {
		m.holders--
		m.lastUse = now
	}
}

// Admit adds value if there is a place for it, and says whether it was added.
func (s *Set) Admit(value string, now time.Time) bool {
	if value == Other || s.members[value] != nil {
		return false
	}
	if len(s.members) >= s.limit {
		if len(s.candidates) >= maxCandidates {
			clear(s.candidates)
		}
		s.candidates[value]++
		if s.candidates[value] < regularUses || !s.displace(now) {
			return false
		}
	}
	s.members[value] = &member{lastUse: now, uses: s.candidates[value]}
	delete(s.candidates, value)
	return true
}

func (s *Set) displace(now time.Time) bool {
	var oldest *member
	var name string
	for value, m := range s.members {
		weak := m.holders == 0 && (m.uses < regularUses || now.Sub(m.lastUse) >= displaceAfter)
		if weak && (oldest == nil || m.lastUse.Before(oldest.lastUse)) {
			oldest, name = m, value
		}
	}
	if oldest != nil {
		s.drop(name)
	}
	return oldest != nil
}

// Expire drops the values that have been unused for the set's ttl.
func (s *Set) Expire(now time.Time) {
	for value, m := range s.members {
		if m.holders == 0 && now.Sub(m.lastUse) >= s.ttl {
			s.drop(value)
		}
	}
}

func (s *Set) drop(value string) {
	delete(s.members, value)
	s.onDrop(value)
}
