package episode

import (
	"testing"
	"time"

	"github.com/tokenpace/tokenpace/internal/verdict"
)

func statusOf(replica, model string, state verdict.State) verdict.Status {
	f := verdict.Finding{Instance: replica, Model: model, State: state, Window: 60}
	return verdict.Status{Instance: replica, Model: model, State: state, Finding: f}
}

func TestAModelThatFlapsPushesOutOnlyItsOwnEpisodes(t *testing.T) {
	l := NewLog("", "", Traffic, time.Minute)
	l.Tick(at(0), []verdict.Status{statusOf("", "main", verdict.Contended)})
	for second := 1; second <= 4*maxEpisodes; second++ {
		rare := []verdict.State{verdict.Idle, verdict.Failing}[second%2]
		l.Tick(at(second), []verdict.Status{statusOf("", "main", verdict.Healthy), statusOf("", "rare", rare)})
	}
	if got, _ := l.List(); len(got) != maxEpisodes || got[maxEpisodes-1].Model != "main" || got[0].From != at(4*maxEpisodes-1) {
		t.Errorf("%d episodes, from %+v to %+v", len(got), got[0], got[len(got)-1])
	}
}

func TestOnlyARecoveryEndsAnEpisodeAsOne(t *testing.T) {
	unseen := statusOf("a", "m", verdict.Idle)
	unseen.Finding.Lost = true
	for _, c := range []struct {
		next []verdict.Status
		want EndedBy
	}{
		{[]verdict.Status{statusOf("a", "m", verdict.Healthy)}, Recovery},
		{[]verdict.Status{statusOf("a", "m", verdict.Failing)}, Change},
		{[]verdict.Status{unseen}, Lost},
		{nil, Lost},
	} {
		l := NewLog("", "", Engine, time.Minute)
		if _, got := l.Tick(at(0), []verdict.Status{statusOf("a", "m", verdict.Contended)}); got[0].EndedBy != "" {
			t.Errorf("while it goes on: %+v", got[0])
		}
		if got, _ := l.Tick(at(1), c.next); got[0].State != verdict.Contended || got[0].EndedBy != c.want {
			t.Errorf("got %+v, want it ended by %s", got[0], c.want)
		}
		if len(l.trackers) != len(c.next) {
			t.Errorf("%d replicas are followed, and %d listed", len(l.trackers), len(c.next))
		}
	}
}
