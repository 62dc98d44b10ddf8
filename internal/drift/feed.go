package drift

import (
	"time"

	"github.com/tokenpace/tokenpace/internal/load"
)

// Sample takes a stretch of decoding.
func (d *Detector) Sample(*load.Sample) {}

// Wait takes a request's time in the queue.
func (d *Detector) Wait(*load.Wait) {}

// Census takes what runs and waits. It stands for the time since the one before.
func (d *Detector) Census(*load.Census) {}

// Gap says that nothing is known of a time.
func (d *Detector) Gap(from, to time.Time) { d.Starved(from, to) }

// AppendFindings appends each model's finding, in order of name. It costs far less than Status.
func (d *Detector) AppendFindings(findings []Finding) []Finding {
	for _, m := range d.sorted {
		findings = append(findings, d.figures(m).Finding)
	}
	return findings
}

// Compare holds a sample against its model's curve, and learns nothing from it.
func (d *Detector) Compare(*load.Sample) (ratio, cautious float64, ok bool) { return 0, 0, false }
