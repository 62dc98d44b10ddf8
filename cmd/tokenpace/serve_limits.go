package main

import (
	"cmp"
	"time"

	"github.com/tokenpace/tokenpace/internal/sidecar"
	"github.com/tokenpace/tokenpace/proxy/budget"
)

type limitFlags struct {
	InFlight        int           `name:"limits.in-flight" default:"10000" help:"Answer 503 past this many requests in flight, except on health and metrics routes."`
	Memory          memorySize    `name:"limits.memory" placeholder:"SIZE" help:"The memory to stay within. As it fills, optional work is given up, and then new requests get a 503. The default is GOMEMLIMIT, or else 80% of the container's limit."`
	EventSize       byteSize      `name:"limits.event-size" default:"1MiB" help:"A larger event is forwarded but not measured."`
	HeaderSize      byteSize      `name:"limits.header-size" default:"1MiB" help:"The largest request header."`
	HeaderTimeout   time.Duration `name:"limits.header-timeout" default:"30s" help:"The time that a client has to send its header."`
	ClientStall     time.Duration `name:"limits.client-stall" default:"10m" help:"Drop a client that neither reads its reply nor goes on with its upload for this long."`
	ShutdownDelay   time.Duration `name:"shutdown.delay" default:"0s" help:"After SIGTERM, fail readiness but accept requests for this long."`
	ShutdownTimeout time.Duration `name:"shutdown.timeout" default:"5m" help:"Then let open streams finish for at most this long."`
}

func (f limitFlags) apply(o *sidecar.Options) error {
	o.MaxInFlight = f.InFlight
	o.MaxEvent = int(f.EventSize)
	o.MaxHeader = int(f.HeaderSize)
	o.HeaderTimeout = f.HeaderTimeout
	o.ClientStall = f.ClientStall
	o.ShutdownDelay = f.ShutdownDelay
	o.ShutdownTimeout = f.ShutdownTimeout
	o.MaxMemory = cmp.Or(int64(f.Memory), budget.ProcessLimit())
	if f.ShutdownDelay < 0 || f.ShutdownTimeout < 0 {
		return usagef("--shutdown.delay and --shutdown.timeout must not be negative")
	}
	return cmp.Or(positive("--limits.in-flight", f.InFlight),
		positive("--limits.header-timeout", f.HeaderTimeout), positive("--limits.client-stall", f.ClientStall))
}
