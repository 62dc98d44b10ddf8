package store

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/statefile"
)

// header has the format that this build writes, and the newest that it reads.
func header() statefile.Header { return statefile.Header{Kind: "tokenpace-episodes", Version: 1} }

// document holds episodes and incidents with the fields of the status API, which do not change, and a few more.
type document struct {
	statefile.Header
	Saved     time.Time        `json:"saved"`
	Open      []storedEpisode  `json:"open"`
	Episodes  []storedEpisode  `json:"episodes"`
	Incidents []storedIncident `json:"incidents"`
}

type storedEpisode struct {
	episode.Episode
	// Story is its summary without the count of requests, which an incident adds up.
	Story string `json:"story"`
}

type storedIncident struct {
	From    time.Time       `json:"from"`
	To      time.Time       `json:"to"`
	EndedBy episode.EndedBy `json:"ended_by"`
	episode.Totals
	Replicas int             `json:"replicas"`
	Places   []episode.Place `json:"places"`
	Requests int64           `json:"requests"`
	Hurt     int64           `json:"hurt_requests"`
	Lead     storedEpisode   `json:"lead"`
	Untold   bool            `json:"end_untold,omitempty"`
}

func encode(m episode.Memory, now time.Time) document {
	store := func(e episode.Episode) storedEpisode { return storedEpisode{e.In(time.UTC), e.Story()} }
	doc := document{Header: header(), Saved: now.UTC(), Open: []storedEpisode{}, Episodes: []storedEpisode{}, Incidents: []storedIncident{}}
	for _, e := range m.Open {
		doc.Open = append(doc.Open, store(e))
	}
	for _, e := range m.Episodes {
		doc.Episodes = append(doc.Episodes, store(e))
	}
	for _, in := range m.Incidents {
		doc.Incidents = append(doc.Incidents, storedIncident{
			in.From.UTC(), in.To.UTC(), in.EndedBy, in.Totals, in.Replicas, in.Places, in.Requests, in.Hurt, store(in.Lead), in.Untold,
		})
	}
	return doc
}

func decode(data []byte, source episode.Source) (m episode.Memory, err error) {
	var doc document
	if err := header().Unmarshal(data, &doc); err != nil {
		return m, err
	}
	load := func(s storedEpisode) episode.Episode {
		if s.From.IsZero() || s.To.Before(s.From) || !episode.IsTrouble(s.State) || s.Story == "" {
			err = cmp.Or(err, fmt.Errorf("%w: an episode of %q lacks its times, its state or its story", statefile.ErrDamaged, s.Model))
		}
		s.Source, s.Recalled = source, s.Story
		return s.Episode
	}
	for _, s := range doc.Open {
		m.Open = append(m.Open, load(s))
	}
	for _, s := range doc.Episodes {
		m.Episodes = append(m.Episodes, load(s))
	}
	for _, s := range doc.Incidents {
		lead := load(s.Lead)
		m.Incidents = append(m.Incidents, episode.Incident{
			From: s.From, To: s.To, EndedBy: s.EndedBy, Kind: lead.Kind(), Replicas: s.Replicas, Requests: s.Requests, Hurt: s.Hurt,
			Lead: lead, Totals: s.Totals, Places: s.Places, Unbroken: s.From, Untold: s.Untold,
		})
	}
	if err != nil {
		return episode.Memory{}, err
	}
	return m, nil
}
