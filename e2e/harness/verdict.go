package harness

import (
	"encoding/json"
	"strings"

	"github.com/tokenpace/tokenpace/internal/drift"
)

// Verdict is the status of the only model, or the zero Status while there is none.
func (s *Sidecar) Verdict() drift.Status {
	s.t.Helper()
	var status struct{ Models []drift.Status }
	Check(s.t, json.Unmarshal(Get(s.t, s.WebURL+"/api/v1/status"), &status))
	switch len(status.Models) {
	case 0:
		return drift.Status{}
	case 1:
	default:
		s.t.Fatalf("want one model, got %+v", status.Models)
	}
	return status.Models[0]
}

// AwaitVerdict waits until the only model is in a state, for a cause unless that is "".
func (s *Sidecar) AwaitVerdict(state drift.State, cause drift.Cause) (got drift.Status) {
	s.t.Helper()
	s.Await(func() error {
		got = s.Verdict()
		return Want(got.State == state && (cause == "" || got.Cause == cause), "want %s %s, got %s %s: %s", state, cause, got.State, got.Cause, got.Evidence)
	})
	s.t.Logf("%s: %s", strings.TrimSpace(string(got.State)+" "+string(got.Cause)), got.Evidence)
	return got
}
