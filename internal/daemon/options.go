package daemon

import (
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/tokenpace/tokenpace/exporter"
	"github.com/tokenpace/tokenpace/internal/verdict"
)

// Options set up a Daemon. They follow the flags, and errors name those.
type Options struct {
	// WebAddress and HealthAddress are not bound if empty.
	HealthAddress string
	WebAddress    string
	WebConfigFile string
	AdminAPI      bool
	Pprof         bool

	Instance string
	Metrics  exporter.Options
	// Webhook gets the incidents that have lasted NotifyAfter; nil for none. It is a secret.
	Webhook     *url.URL
	NotifyAfter time.Duration

	Pipeline       verdict.PipelineConfig
	StallThreshold time.Duration
	ConfigFile     string
	StateDir       string
	BaselineID     string
	BaselineSeed   string

	// Logger must not block, since it is used in the path of requests.
	Logger *slog.Logger
	// LostLogLines, if set, counts the lines that Logger has dropped.
	LostLogLines func() int64
	// Simulated says that the upstream is the demo's engine.
	Simulated bool
	// OnChange, if set, is told of each change of state. It must not block.
	OnChange func(verdict.Change)
}

// DefaultOptions gives the defaults of the flags, with no listener and no logging.
func DefaultOptions() Options {
	return Options{
		Metrics: exporter.Options{Provider: "self_hosted"}, NotifyAfter: 2 * time.Minute,
		Pipeline: verdict.DefaultPipelineConfig(), StallThreshold: time.Second, Logger: slog.New(slog.DiscardHandler),
	}
}

// OptionError is a setting that can never work, as opposed to a failure of the moment.
type OptionError struct{ error }

// BadOption blames a flag for an error.
func BadOption(flag string, err error) error { return OptionError{fmt.Errorf("%s: %w", flag, err)} }
