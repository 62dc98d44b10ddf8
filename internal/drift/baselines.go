package drift

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxKept bounds the baselines of models that are not admitted.
const maxKept = 64

// Baselines is everything that a detector has learned, in a form that can be stored.
type Baselines struct {
	Models []ModelBaseline `json:"models"`
}

// ModelBaseline is what has been learned of one model.
type ModelBaseline struct {
	Model string `json:"model"`
	// Windows is the time in which it has learned.
	Windows float64 `json:"windows"`
	// Usual is the decoding of healthy time.
	Usual   Decoding       `json:"usual"`
	Cells   []Cell         `json:"cells"`
	Prefill []PrefillPoint `json:"prefill"`
	Room    Room           `json:"room"`
	// Lateness is the usual unexplained wait, in multiples of the wait that counts as late.
	Lateness Average `json:"lateness"`
	// SlowShare is the usual share of requests that are half way to the threshold.
	SlowShare Average  `json:"slow_share"`
	Hours     [24]Hour `json:"hours"`
}

// Average is a mean over requests.
type Average struct {
	Mean     float64 `json:"mean"`
	Requests float64 `json:"requests"`
}

func (m mean) export() Average { return Average{m.or(0), m.weight} }

func (a Average) restore() mean { return mean{a.Mean * a.Requests, a.Requests} }

// Validate says what, if anything, makes stored baselines unusable.
func (b Baselines) Validate() error {
	for i := range b.Models {
		if err := b.Models[i].validate(); err != nil {
			return fmt.Errorf("model %q: %w", b.Models[i].Model, err)
		}
	}
	return nil
}

// Ready says whether enough was learned to judge by.
func (b *ModelBaseline) Ready() bool {
	requests := 0.0
	for i := range b.Cells {
		requests += b.Cells[i].Requests
	}
	return b.Windows >= readyWindows && requests >= readyRequests
}

// within says whether every value is at least low, and small enough to compute with.
func within(low float64, values ...float64) bool {
	const huge = 1e60
	return !slices.ContainsFunc(values, func(v float64) bool { return !(v >= low && v < huge) })
}

func (b *ModelBaseline) validate() error {
	const tiny = 1e-15
	if !within(0, b.Windows, b.Usual.Seconds, b.Usual.Tokens, b.Room.Streams, b.Room.ModelStreams, b.Room.Context) ||
		!within(0, b.Lateness.Mean, b.Lateness.Requests, b.SlowShare.Mean, b.SlowShare.Requests) {
		return errors.New("a total is out of range")
	}
	if len(b.Cells) > maxCells {
		return fmt.Errorf("more than %d cells", maxCells)
	}
	for i := range b.Cells {
		c := &b.Cells[i]
		if !within(tiny, c.Samples, c.Requests, c.Weight, c.Means[termStreams], c.Means[termPace]) ||
			!within(-1e-3, c.Means[:]...) || !within(-1e60, c.Scatter[:]...) {
			return fmt.Errorf("cell %d is out of range", i)
		}
		if i > 0 && compareKeys(b.Cells[i-1].CellKey, c.CellKey) >= 0 {
			return fmt.Errorf("cell %d is out of order", i)
		}
	}
	for i, p := range b.Prefill {
		if !within(tiny, p.Tokens, p.Seconds, float64(p.Samples)) {
			return fmt.Errorf("prefill point %d is out of range", i)
		}
	}
	for i, hour := range b.Hours {
		if !within(0, hour.Seconds, hour.Tokens) {
			return fmt.Errorf("hour %d is out of range", i)
		}
	}
	return nil
}

// Baselines returns a copy of what has been learned.
func (d *Detector) Baselines() Baselines {
	b := Baselines{Models: make([]ModelBaseline, 0, len(d.kept)+len(d.sorted))}
	for _, kept := range d.kept {
		b.Models = append(b.Models, kept.clone())
	}
	for _, m := range d.sorted {
		if len(m.curve.cells) > 0 {
			b.Models = append(b.Models, m.export())
		}
	}
	return b
}

// Restore takes over stored baselines and returns the names of their models,
// those most worth a label first. It leaves out any that Validate refuses.
func (d *Detector) Restore(b Baselines) []string {
	var names, unready []string
	for _, baseline := range b.Models {
		if baseline.validate() != nil {
			continue
		}
		if m := d.models[baseline.Model]; m != nil {
			m.restore(&baseline)
		} else {
			d.takeKept(baseline.Model)
			d.kept = append(d.kept, baseline.clone())
		}
		if baseline.Ready() {
			names = append(names, baseline.Model)
		} else {
			unready = append(unready, baseline.Model)
		}
	}
	slices.Reverse(names)
	return append(names, unready...)
}

// Reset drops every baseline.
func (d *Detector) Reset(at time.Time) {
	d.kept = nil
	for _, m := range d.sorted {
		m.restore(&ModelBaseline{})
		if m.state != Idle {
			m.state, m.since = Learning, at
		}
	}
}

func (d *Detector) keep(b ModelBaseline) {
	d.kept = append(d.kept, b)
	d.kept = slices.Delete(d.kept, 0, max(len(d.kept)-maxKept, 0))
}

func (d *Detector) takeKept(name string) (ModelBaseline, bool) {
	i := slices.IndexFunc(d.kept, func(b ModelBaseline) bool { return b.Model == name })
	if i < 0 {
		return ModelBaseline{}, false
	}
	b := d.kept[i]
	d.kept = slices.Delete(d.kept, i, i+1)
	return b, true
}

func (b ModelBaseline) clone() ModelBaseline {
	b.Cells, b.Prefill = slices.Clone(b.Cells), slices.Clone(b.Prefill)
	return b
}

func (m *model) export() ModelBaseline {
	b := ModelBaseline{
		Model: m.name, Windows: m.curve.windows, Usual: m.usual, Cells: slices.Clone(m.curve.cells),
		Room: m.queue.room, Lateness: m.queue.usual.export(), SlowShare: m.slowShare.proven.export(), Hours: m.meter.hours,
	}
	for _, point := range m.queue.prefill.points {
		if point.Samples > 0 {
			b.Prefill = append(b.Prefill, point)
		}
	}
	return b
}

// restore replaces what the model has learned, and drops the evidence that was held against the old.
func (m *model) restore(b *ModelBaseline) {
	m.curve = curve{cells: slices.Clone(b.Cells), windows: b.Windows}
	m.curve.refit()
	m.usual, m.unproven, m.meter.hours = b.Usual, [2]Decoding{}, b.Hours
	m.slowdown, m.promise = slowdown{}, slowdown{}
	m.queue = queue{room: b.Room, opaque: m.queue.opaque, step: b.Usual.pace(), patience: m.queue.patience}
	m.queue.usual, m.slowShare = b.Lateness.restore(), slowShare{proven: b.SlowShare.restore()}
	for _, point := range b.Prefill {
		m.queue.prefill.points[prefillBin(point.Tokens)] = point
	}
	m.queue.prefill.rebuild()
	m.cause, m.announced = NoCause, false
	if m.hasUsual() {
		m.state = Idle
	}
}
