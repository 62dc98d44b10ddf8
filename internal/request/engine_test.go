package request

import "testing"

func TestJoinedReadingsKeepAGaugeThatOnlyOneHas(t *testing.T) {
	half := &EngineReading{Seconds: 6, CacheUse: new(0.5)}
	full := &EngineReading{Seconds: 2, CacheUse: new(1.0)}
	none := &EngineReading{Seconds: 2}
	for _, c := range []struct {
		first, later *EngineReading
		want         float64
	}{{half, full, 0.625}, {half, none, 0.5}, {none, full, 1}} {
		if got := Value(c.first.Join(c.later).CacheUse); got != c.want {
			t.Errorf("%+v and %+v give %g, want %g", c.first, c.later, got, c.want)
		}
	}
}
