package harness

import (
	"encoding/json"
	"strings"

	"github.com/tokenpace/tokenpace/internal/status"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Verdict is the status of the only model, or the zero value while there is none.
func (s *Sidecar) Verdict() status.Model {
	s.t.Helper()
	var api struct{ Models []status.Model }
	Check(s.t, json.Unmarshal(Get(s.t, s.WebURL+"/api/v1/status"), &api))
	switch len(api.Models) {
	case 0:
		return status.Model{}
	case 1:
	default:
		s.t.Fatalf("want one model, got %+v", api.Models)
	}
	return api.Models[0]
}

// AwaitVerdict waits until the only model is in a state, for a cause unless that is "".
func (s *Sidecar) AwaitVerdict(state verdict.State, cause verdict.Cause) (got status.Model) {
	s.t.Helper()
	s.Await(func() error {
		got = s.Verdict()
		return Want(got.State == state && (cause == "" || got.Cause == cause), "want %s %s, got %s %s: %s",
			state, cause, got.State, got.Cause, got.Evidence)
	})
	s.t.Logf("%s: %s", strings.TrimSpace(string(got.State)+" "+string(got.Cause)), got.Evidence)
	return got
}
