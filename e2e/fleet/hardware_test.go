package fleet_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang/snappy"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/sim"
)

func TestHardwareIsEvidenceAndNoVerdict(t *testing.T) {
	t.Parallel()
	const length, onset = 40 * minute, 34 * minute
	store, start := startStore(t), time.Now().Add(-length).Truncate(second)
	var request []byte
	// Each is a name and its labels. Empty ones take back those of an engine.
	add := func(series string, value func(at time.Duration) float64) {
		encoded := (&replica{}).encodeLabels(series + " job= engine= model_name=")
		for at := time.Duration(0); at <= length; at += 30 * second {
			if v := value(at); v >= 0 {
				encoded = field(encoded, 2, varint(double(nil, 1, v), 2, uint64(start.Add(at).UnixMilli())))
			}
		}
		request = field(request, 1, encoded)
	}
	step := func(before, during float64) func(time.Duration) float64 {
		return sim.During(onset, 2*length, during, before)
	}
	const clock, operator = "DCGM_FI_DEV_SM_CLOCK gpu=0 ", " pod=dcgm-exporter-x exported_namespace=prod exported_pod="

	add(clock+"UUID=a"+operator+"throttled", step(1980, 1100))
	add(clock+"UUID=b namespace=prod pod=shared", step(1980, 1980))
	add(clock+"UUID=b namespace=lab pod=notebook", step(-1, 1980))
	add(clock+"UUID=c GPU_I_ID=1"+operator+"sliced", step(1980, 1980))
	add(clock+"UUID=c GPU_I_ID=2"+operator+"neighbour", step(1980, 1980))
	// This one boosts while idle, and is capped by its power whenever it works.
	add(clock+"UUID=d"+operator+"capped", sim.During(0, 25*minute, 1590.0, 1000))
	add("DCGM_FI_DEV_GPU_UTIL gpu=0 UUID=d"+operator+"capped", sim.During(0, 25*minute, 3.0, 95))
	add(clock+"UUID=e"+operator+"healthy", step(1980, 1100))
	add(clock+"UUID=f Hostname=box instance=exporter:9400", step(1980, 1100))
	for container, share := range map[string]float64{"vllm": 0.6, "tokenpace": 0} {
		of := " namespace=prod pod=starved container=" + container
		add("container_cpu_cfs_periods_total"+of, func(at time.Duration) float64 { return 10 * at.Seconds() })
		add("container_cpu_cfs_throttled_periods_total"+of, func(at time.Duration) float64 { return 10 * share * max(at-onset, 0).Seconds() })
	}
	harness.Request{URL: store.URL + "/api/v1/write", Body: bytes.NewReader(snappy.Encode(nil, request))}.Expect(t, http.StatusNoContent)

	want := map[string]string{
		"throttled": "show that the clock of GPU 0 fell from 1980 to 1100 MHz", "shared": "show that its GPU is shared with another pod (lab/notebook)",
		"sliced": "show nothing: the GPU's clock held", "capped": "show nothing: the GPU's clock held, at 1000 MHz against 1000",
		"starved": "show that the CPU of its container vllm was throttled in", "unseen": "Prometheus has no series of its GPU",
		"box:8000": "the clock of GPU 0 on its host fell",
	}
	replicas := []replica{{instance: "healthy", labels: "namespace=prod pod=healthy", scrapes: lives(life{to: length, every: 15 * second, rate: sim.Steady(1)})}}
	for name := range want {
		r := replica{instance: name, scrapes: lives(life{to: length, every: 15 * second, rate: sim.Steady(1), slowdown: step(1, 1.5)})}
		if !strings.Contains(name, ":") {
			r.labels = "namespace=prod pod=" + name
		}
		replicas = append(replicas, r)
	}
	fill(t, store, start, length, replicas...)

	check := func(episodes []harness.Episode) error {
		for _, e := range episodes {
			if clause, slowed := want[e.Instance]; !slowed || e.State != "contended" || !strings.Contains(e.Hardware, clause) {
				return harness.Want(false, "%s is %s: %q, want %q", e.Instance, e.State, e.Hardware, clause)
			}
		}
		return harness.Want(len(episodes) == len(want), "%d episodes, want %d", len(episodes), len(want))
	}
	watch := harness.Watch(t, "--prometheus", store.URL)
	watch.Await(func() error { return check(watch.Status().Episodes) })
	harness.Check(t, check(harness.Audit(t, "--prometheus", store.URL, "--since", "1h").Episodes))
}
