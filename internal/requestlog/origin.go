package requestlog

import (
	"cmp"

	"github.com/tokenpace/tokenpace/internal/request"
)

// Origin is the sidecar that wrote a record, the server that it watched, and that
// server's set-up. Each origin saw only its own traffic, and has a baseline of its own.
type Origin struct {
	Instance   string `json:"instance,omitempty"`
	Upstream   string `json:"upstream,omitempty"`
	BaselineID string `json:"baseline_id,omitempty"`
}

// OriginOf gives a record's origin.
func OriginOf(rec *request.Record) Origin { return Origin{rec.Instance, rec.Upstream, rec.BaselineID} }

// Compare puts origins in a fixed order.
func (o Origin) Compare(other Origin) int {
	return cmp.Or(cmp.Compare(o.Upstream, other.Upstream), cmp.Compare(o.Instance, other.Instance),
		cmp.Compare(o.BaselineID, other.BaselineID))
}
