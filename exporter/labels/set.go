// Package labels bounds and cleans the text that clients can put into a metric label.
package labels

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// Other is the label of every value that has none of its own.
const Other = "_other"

const (
	// halfLife is how fast past uses lose their weight.
	halfLife = 10 * time.Minute
	// regularUses is the weight from which a value can displace another: three recent uses.
	regularUses = 2.5
	// A value displaces one that has less than 1/lead of its weight, so that two alike never take turns.
	lead = 2
	// quietAfter is how long a member must be unused to count as used once.
	quietAfter = 10 * time.Minute
	// maxCandidates bounds the memory for values that wait for a place.
	maxCandidates = 1024
)

// Set is a bounded set of values that have a label of their own. When it is
// full, it keeps those that have been used most of late (LFU with decay), so
// made-up names cannot keep a real one out. It is not safe for concurrent use.
type Set struct {
	limit      int
	ttl        time.Duration
	onDrop     func(value string)
	members    map[string]*member
	candidates map[string]usage
	// No member can expire before nextExpiry.
	nextExpiry time.Time
}

// usage is a count of uses that fades.
type usage struct {
	last   time.Time
	weight float64 // as of last
}

func (u usage) at(now time.Time) float64 {
	return u.weight * math.Exp2(-max(now.Sub(u.last).Seconds(), 0)/halfLife.Seconds())
}

func (u usage) plusOne(now time.Time) usage { return usage{now, u.at(now) + 1} }

type member struct {
	usage
	holders int
}

// NewSet returns a set of at most limit values. It calls onDrop for each value
// that is displaced, or unused for ttl.
func NewSet(limit int, ttl time.Duration, onDrop func(value string)) *Set {
	return &Set{limit: limit, ttl: ttl, onDrop: onDrop, members: map[string]*member{}, candidates: map[string]usage{}}
}

// Hold returns value and keeps it in the set until Release, if it is a member,
// and otherwise returns Other.
func (s *Set) Hold(value string) string {
	m := s.members[value]
	if m == nil {
		return Other
	}
	m.holders++
	return value
}

// Release undoes a Hold, given what it returned, and counts as a use.
func (s *Set) Release(label string, now time.Time) {
	if m := s.members[label]; m != nil {
		m.holders--
		m.usage = m.plusOne(now)
	}
}

// Admit adds value if there is a place for it, and says whether it was added.
func (s *Set) Admit(value string, now time.Time) bool {
	if value == Other || s.members[value] != nil {
		return false
	}
	before := s.candidates[value]
	if used := before.plusOne(now); len(s.members) >= s.limit && !s.displace(used.weight, now) {
		s.candidates[value] = used
		if len(s.candidates) > maxCandidates {
			s.thinCandidates(now)
		}
		return false
	}
	s.members[value] = &member{usage: usage{now, before.at(now)}}
	delete(s.candidates, value)
	return true
}

// displace drops the least used member, if a value of this weight is clearly used more.
func (s *Set) displace(weight float64, now time.Time) bool {
	if weight < regularUses {
		return false
	}
	weakest, least := "", weight/lead
	for value, m := range s.members {
		own := m.at(now)
		if now.Sub(m.last) >= quietAfter {
			own = min(own, 1)
		}
		// The name settles a tie, so that a replay gives the same each time.
		if m.holders == 0 && (own < least || own == least && value < weakest) {
			weakest, least = value, own
		}
	}
	if least < weight/lead {
		s.drop(weakest)
	}
	return least < weight/lead
}

// thinCandidates forgets the less used half, so that a flood of names cannot wipe out a real one's count.
func (s *Set) thinCandidates(now time.Time) {
	weights := make(map[string]float64, len(s.candidates))
	for value, used := range s.candidates {
		weights[value] = used.at(now)
	}
	byUse := slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return cmp.Or(cmp.Compare(weights[a], weights[b]), cmp.Compare(a, b))
	})
	for _, value := range byUse[:len(byUse)/2] {
		delete(s.candidates, value)
	}
}

// Expire drops the values that have been unused for the set's ttl.
func (s *Set) Expire(now time.Time) {
	if now.Before(s.nextExpiry) {
		return
	}
	oldest := now
	for value, m := range s.members {
		if m.holders == 0 && now.Sub(m.last) >= s.ttl {
			s.drop(value)
		} else if m.last.Before(oldest) {
			oldest = m.last
		}
	}
	s.nextExpiry = oldest.Add(s.ttl)
}

func (s *Set) drop(value string) {
	delete(s.members, value)
	s.onDrop(value)
}
