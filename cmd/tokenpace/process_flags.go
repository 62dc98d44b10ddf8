package main

import (
	"cmp"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/tokenpace/tokenpace/exporter/labels"
	"github.com/tokenpace/tokenpace/internal/daemon"
	"github.com/tokenpace/tokenpace/internal/notify"
)

// webAccessFlags say who may do what on the web port.
type webAccessFlags struct {
	WebConfig     string `name:"web.config.file" placeholder:"FILE" help:"TLS and authentication for the web port, in the format of the Prometheus exporter toolkit."`
	HealthAddress string `name:"web.health-address" placeholder:"ADDRESS" help:"Also serve /healthz, /healthz/engine and /readyz here, in clear text and with no password, for probes that cannot pass --web.config.file."`
	AdminAPI      bool   `name:"web.enable-admin-api" help:"Allow POST /api/v1/baseline/reset."`
	Pprof         bool   `name:"web.enable-pprof" help:"Serve /debug/pprof/ on the web port."`
}

func (f webAccessFlags) apply(o *daemon.Options) {
	o.WebConfigFile = f.WebConfig
	o.HealthAddress = f.HealthAddress
	o.AdminAPI = f.AdminAPI
	o.Pprof = f.Pprof
}

type stateFlags struct {
	Dir  string `name:"state-dir" placeholder:"DIR" help:"Keep baselines and episodes here across restarts."`
	ID   string `name:"baseline.id" placeholder:"ID" help:"Names the GPU and engine version. A new id starts a new baseline."`
	Seed string `name:"baseline.seed" placeholder:"FILE" help:"An exported baseline to start from. It is only read."`
}

func (f stateFlags) apply(o *daemon.Options) {
	o.StateDir, o.BaselineID, o.BaselineSeed = f.Dir, labels.Clean(f.ID), f.Seed
}

// processFlags are the outputs of every command that keeps running.
type processFlags struct {
	Instance    string        `placeholder:"NAME" help:"Names this process in the log and in OTLP. The default is the host name."`
	Provider    string        `default:"self_hosted" help:"The value of gen_ai.provider.name."`
	Profile     string        `name:"metrics.profile" enum:"full,minimal" default:"full" help:"full, or minimal for fewer series."`
	MaxModels   int           `name:"metrics.max-models" default:"32" help:"Models with a label and a verdict of their own. The rest share _other."`
	SeriesTTL   time.Duration `name:"metrics.series-ttl" default:"24h" help:"Forget the series of a model or label value that has been unused for this long."`
	Webhook     string        `name:"notify.webhook" placeholder:"URL" help:"Post to this URL when an incident has lasted --notify.after, and when it ends. Slack and Mattermost show the text. The URL is a secret: prefer the environment variable."`
	NotifyAfter time.Duration `name:"notify.after" default:"2m" help:"How long an incident must have lasted to be posted."`
	LogFormat   string        `name:"log.format" enum:"text,json" default:"text" help:"Format of tokenpace's own log on stderr: text or json."`
	LogLevel    slog.Level    `name:"log.level" default:"info" help:"debug, info, warn or error."`
}

func (f processFlags) apply(o *daemon.Options) (err error) {
	o.NotifyAfter = f.NotifyAfter
	if f.NotifyAfter < 0 {
		return usagef("--notify.after must not be negative")
	}
	if f.Webhook != "" {
		o.Webhook, err = notify.ParseURL(f.Webhook)
		if err != nil {
			return usagef("--notify.webhook: %w", err)
		}
	}
	hostname, _ := os.Hostname()
	o.Instance = labels.Clean(cmp.Or(f.Instance, hostname))
	o.Metrics.Provider = labels.Clean(f.Provider)
	o.Metrics.Minimal = f.Profile == "minimal"
	o.Pipeline.MaxModels, o.Pipeline.ModelTTL = f.MaxModels, f.SeriesTTL
	return cmp.Or(positive("--metrics.max-models", f.MaxModels), positive("--metrics.series-ttl", f.SeriesTTL))
}

func (f processFlags) logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

func (f processFlags) inapplicable() (reasons map[string][]string) {
	reasons = map[string][]string{}
	if f.Webhook == "" {
		reasons["it needs --notify.webhook"] = []string{"notify.after"}
	}
	return reasons
}
