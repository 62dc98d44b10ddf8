// Package notify posts a message to a webhook when an episode has lasted a while, and when it ends.
package notify

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

const (
	// Of one model in one state, two episodes are told at once, and then one in each repeatEvery.
	repeatBurst = 2
	repeatEvery = 15 * time.Minute
	// Over all models, ten messages go at once, and then one in each postEvery.
	postBurst = 10
	postEvery = time.Minute
	// maxApart is the most notices that are posted one by one when they wait together. More go as one digest.
	maxApart = 3
	// maxWaiting bounds the notices that wait for a slow receiver. The oldest give way.
	maxWaiting = 512
	// lastPostWithin bounds the try to post what still waits at the exit.
	lastPostWithin = 2 * time.Second
)

// Options sets up a Notifier.
type Options struct {
	// URL is a secret: it appears in no error.
	URL *url.URL
	// After is how long an episode must have lasted.
	After  time.Duration
	Source episode.Source
	// Zone is that of the times in the text.
	Zone *time.Location
	// OnLoss is told of notices that were given up.
	OnLoss func(notices int, cause error)
}

// ParseURL checks a webhook's address without quoting it.
func ParseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("want a URL that starts with https:// or http:// (yours is not shown, as it is a secret)")
	}
	return address, nil
}

// Notifier is safe for concurrent use. Only Run does I/O.
type Notifier struct {
	options Options
	webhook *webhook
	wake    chan struct{}

	mu       sync.Mutex
	subjects map[subjectKey]*subject
	waiting  []notice
}

type subjectKey struct {
	instance, model string
	state           verdict.State
}

// subject is what has been told of one model in one state.
type subject struct {
	repeats *rate.Limiter
	// told says that the start of the present episode was posted, so its end is owed.
	told bool
	// cause is the one that was last posted.
	cause verdict.Cause
	// owed says that a told episode gave way to the present one, which is therefore told however short it is.
	owed bool
	// untold counts the episodes that came and went while the limit held, and last is the latest.
	untold int
	last   episode.Episode
}

// New returns a notifier that has told nothing.
func New(options Options) *Notifier {
	return &Notifier{options: options, webhook: newWebhook(options.URL), wake: make(chan struct{}, 1), subjects: map[subjectKey]*subject{}}
}

// Update takes the episodes that have ended since the last call, then those that go on. It never waits.
func (n *Notifier) Update(now time.Time, episodes []episode.Episode) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ongoing := map[subjectKey]bool{}
	// owed holds the models whose told episode has just given way to another, which is then owed.
	owed := map[[2]string]bool{}
	for i := range episodes {
		e := &episodes[i]
		k := subjectKey{e.Instance, e.Model, e.State}
		ongoing[k] = e.Ongoing
		model := [2]string{e.Instance, e.Model}
		if s := n.subjects[k]; s != nil && s.told && e.EndedBy == episode.Change {
			owed[model] = true
		}
		n.consider(now, k, e, owed[model])
	}
	maps.DeleteFunc(n.subjects, func(k subjectKey, s *subject) bool {
		if s.untold > 0 && !ongoing[k] && s.repeats.AllowN(now, 1) {
			n.queue(notice{Ended, s.last, s.untold - 1})
			s.untold = 0
		}
		return !s.told && s.untold == 0 && s.repeats.TokensAt(now) >= repeatBurst
	})
}

func (n *Notifier) consider(now time.Time, k subjectKey, e *episode.Episode, owed bool) {
	s := n.subjects[k]
	if s == nil {
		s = &subject{repeats: rate.NewLimiter(rate.Every(repeatEvery), repeatBurst)}
		n.subjects[k] = s
	}
	owed = owed || s.owed
	s.owed = owed && e.Ongoing
	switch {
	case s.told && !e.Ongoing:
		n.queue(notice{Event: Ended, Episode: *e})
		s.told = false
	case s.told:
		if e.Cause != s.cause && s.repeats.AllowN(now, 1) {
			n.queue(notice{Event: Changed, Episode: *e})
			s.cause = e.Cause
		}
	case e.Length() < n.options.After && !owed:
	case !e.Ongoing:
		s.untold, s.last = s.untold+1, *e
	case s.repeats.AllowN(now, 1):
		n.queue(notice{Started, *e, s.untold})
		s.told, s.untold, s.cause = true, 0, e.Cause
	}
}

func (n *Notifier) queue(next notice) {
	if len(n.waiting) == maxWaiting {
		n.waiting = slices.Delete(n.waiting, 0, 1)
		n.options.OnLoss(1, errors.New("the receiver is not keeping up"))
	}
	n.waiting = append(n.waiting, next)
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// Run posts until ctx ends, and then briefly what still waits.
func (n *Notifier) Run(ctx context.Context) {
	defer n.webhook.client.CloseIdleConnections()
	// A post that is under way at the exit gets the same short time as those that wait.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastPostWithin, stop) })()

	posts := rate.NewLimiter(rate.Every(postEvery), postBurst)
	for ctx.Err() == nil {
		if n.isEmpty() {
			select {
			case <-ctx.Done():
			case <-n.wake:
			}
		} else if posts.Wait(ctx) == nil {
			n.post(lasting, n.take(maxApart))
		}
	}
	if !n.isEmpty() {
		n.post(lasting, n.take(1))
	}
}

func (n *Notifier) isEmpty() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.waiting) == 0
}

// take gives the oldest notice, or all if more than apart wait.
func (n *Notifier) take(apart int) (notices []notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	count := len(n.waiting)
	if count <= apart {
		count = 1
	}
	notices, n.waiting = n.waiting[:count:count], n.waiting[count:]
	return notices
}

func (n *Notifier) post(ctx context.Context, notices []notice) {
	if err := n.webhook.post(ctx, compose(notices, n.options.Source, n.options.Zone)); err != nil {
		n.options.OnLoss(len(notices), err)
	}
}
