package report

import (
	"cmp"
	"context"
	"slices"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/episode"
	"github.com/tokenpace/tokenpace/internal/requestlog"
)

// witness gathers the requests of one episode.
type witness struct {
	*Episode
	from, to int64 // Unix nanoseconds
	tally    episode.Tally
	labels   map[string]*LabelShare // with seconds in flight for shares
}

// gatherEvidence reads the records once more, to give each episode the requests that ran during it.
func (r *Report) gatherEvidence(ctx context.Context, sorted *requestlog.Sorted, options *Options, groups *groups) error {
	if len(r.Episodes) == 0 {
		return nil
	}
	all := make([]*witness, len(r.Episodes))
	for i := range r.Episodes {
		e := &r.Episodes[i]
		all[i] = &witness{Episode: e, from: e.From.UnixNano(), to: e.To.UnixNano(), labels: map[string]*LabelShare{}}
	}
	slices.SortFunc(all, func(a, b *witness) int { return cmp.Compare(a.from, b.from) })
	var open []*witness
	ahead := all
	err := sorted.Each(ctx, "gathering evidence", func(key requestlog.Key, kept []byte) error {
		start, end := key.First, key.First+key.Second
		for len(ahead) > 0 && ahead[0].from <= end {
			open, ahead = append(open, ahead[0]), ahead[1:]
		}
		open = slices.DeleteFunc(open, func(w *witness) bool { return w.to < start })
		if len(open) == 0 {
			return nil
		}
		e, err := readEntry(kept)
		if err != nil {
			return err
		}
		at := cellOf(e).modelAt
		for _, w := range open {
			if w.from <= end && (start < w.to || end == w.to && w.Ongoing) && w.at() == at && options.keepsTime(e.Start.Time) {
				hurt := episode.IsHurt(&e.Record, r.limits.Objective, w.UsualPace)
				w.tally.Add(&e.Record, hurt)
				if isLabel(r.By) {
					w.addShare(cmp.Or(groups.tallyOf(e).group.Label, labels.Other), min(end, w.to)-max(start, w.from), hurt)
				}
			}
		}
		return nil
	})
	for _, w := range all {
		w.finish()
	}
	return err
}

func (w *witness) addShare(label string, nanoseconds int64, hurt bool) {
	share := w.labels[label]
	if share == nil {
		share = &LabelShare{Label: label}
		w.labels[label] = share
	}
	share.Share += float64(nanoseconds) / 1e9
	share.Requests++
	if hurt {
		share.Hurt++
	}
}

func (w *witness) finish() {
	w.SetRequests(&w.tally)
	var seconds float64
	for _, share := range w.labels {
		w.Labels, seconds = append(w.Labels, *share), seconds+share.Share
	}
	slices.SortFunc(w.Labels, func(a, b LabelShare) int { return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Label, b.Label)) })
	for i := range w.Labels {
		w.Labels[i].Share /= cmp.Or(seconds, 1)
	}
}
