package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/internal/sidecar"
)

func serveOptions(t *testing.T, args ...string) sidecar.Options {
	t.Helper()
	parsed, err := newParser(console{stdout: io.Discard, stderr: io.Discard}, func(int) {}).Parse(args)
	if err != nil {
		t.Fatal(err)
	}
	options, err := parsed.Selected().Target.Addr().Interface().(*serveCmd).options(console{})
	if err != nil {
		t.Fatal(err)
	}
	return options
}

func TestTheFlagsDefaultsAreTheSidecars(t *testing.T) {
	got := serveOptions(t, "--upstream", "engine:8000")
	want := sidecar.DefaultOptions()
	want.Listen, want.WebAddress = "127.0.0.1:8480", "127.0.0.1:9480"
	want.Upstream = got.Upstream
	want.Instance = got.Instance
	want.Metrics.Buckets = map[string][]float64{}
	if got.Upstream.String() != "http://engine:8000" || !reflect.DeepEqual(got, want) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}

func TestFlagsHaveTwinsInTheEnvironment(t *testing.T) {
	for name, value := range map[string]string{
		"UPSTREAM": "https://api.example.com/v1", "WEB_LISTEN_ADDRESS": ":1", "LISTEN": ":2", "REQUEST_LOG_GAPS": "true",
		"LABEL": "a=X-A,b=X-B", "METRICS_BUCKETS": "x=1,2;y=3", "LIMITS_EVENT_SIZE": "64KiB", "UPSTREAM_METRICS_URL": "/metrics",
	} {
		t.Setenv("TOKENPACE_"+name, value)
	}
	o := serveOptions(t, "--listen", ":3")
	if o.Upstream.Path != "/v1" || o.WebAddress != ":1" || o.Listen != ":3" || !o.LogGaps || len(o.HeaderLabels) != 2 ||
		len(o.Metrics.Buckets["x"]) != 2 || o.MaxEvent != 65536 || o.EngineMetrics.String() != "https://api.example.com/metrics" {
		t.Errorf("options %+v", o)
	}
}

func TestAWrongCallToServeNamesItsFlag(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	// Were a call accepted, the sidecar would stop again at once.
	stopped, cancel := context.WithCancel(context.Background())
	cancel()
	for call, wantCode := range map[string]int{
		"--upstream=": 2, "--upstream=ftp://h": 2, "--upstream=http://me:secret@h:port": 2, "--upstream=h:99999": 2, "--upstream=http://": 2,
		"--listen=8480": 2, "--web.listen-address=nowhere": 2, "--phases=guess": 2, "--slo.ttft=2": 2, "--slo.tpot=0s": 2,
		"--label=tenant": 2, "--label=key=Authorization": 2, "--label=outcome=X-A": 2, "--metrics.buckets=nope=1": 2,
		"--metrics.buckets=x=1s": 2, "--limits.event-size=big": 2, "--limits.in-flight=0": 2, "--listen.tls-cert=x": 2,
		"--upstream.ca-file=/no/such": 2, "--config=/no/such": 2, "--web.config.file=/no/such": 2, "--request-log=/no/such/log": 2,
		"--no-such-flag": 2, "--listen=" + taken.Addr().String(): 1,
	} {
		var stderr bytes.Buffer
		args := []string{"--upstream=" + taken.Addr().String(), "--listen=127.0.0.1:0", "--web.listen-address=127.0.0.1:0", call}
		code := run(stopped, args, console{stdout: io.Discard, stderr: &stderr})
		flag, _, _ := strings.Cut(call, "=")
		if code != wantCode || !strings.Contains(stderr.String(), flag) || strings.Contains(stderr.String(), "secret") {
			t.Errorf("%s: exit %d with %q", call, code, stderr.String())
		}
	}
}
