package verdict

import "sync"

// DetectorLock is held while the pipeline judges.
func (p *Pipeline) DetectorLock() sync.Locker { return &p.judging }

// Unproven counts the models whose failures are kept until they earn a label.
func (p *Pipeline) Unproven() int { return len(p.unproven) }
