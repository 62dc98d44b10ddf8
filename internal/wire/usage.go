package wire

// Unknown is a count that the server did not give.
const Unknown = -1

// Usage is the server's count of tokens. Input includes Cached, and Output includes Reasoning.
type Usage struct {
	Input, Cached, Output, Reasoning int64
}

func noUsage() Usage { return Usage{Unknown, Unknown, Unknown, Unknown} }

// update takes the counts that are known. No prompt is empty, so an input of 0 is a placeholder.
func (u *Usage) update(next Usage) {
	if next.Input == 0 {
		next.Input, next.Cached = Unknown, Unknown
		if next.Output <= 0 {
			return
		}
	}
	take := func(field *int64, count int64) {
		if count != Unknown {
			*field = count
		}
	}
	take(&u.Input, next.Input)
	take(&u.Cached, next.Cached)
	take(&u.Output, next.Output)
	take(&u.Reasoning, next.Reasoning)
}

// fill takes only the counts that u lacks.
func (u *Usage) fill(other Usage) {
	filled := noUsage()
	filled.update(other)
	filled.update(*u)
	*u = filled
}

func (u Usage) plus(other Usage) Usage {
	return Usage{sum(u.Input, other.Input), sum(u.Cached, other.Cached), sum(u.Output, other.Output), sum(u.Reasoning, other.Reasoning)}
}

// sum adds the counts that are known, and is Unknown if none is.
func sum(counts ...int64) int64 {
	total := int64(Unknown)
	for _, count := range counts {
		if count != Unknown {
			total = max(total, 0) + count
		}
	}
	return total
}

// choiceState is kept for dialects that count each choice by itself.
type choiceState struct {
	usage Usage
	// size and start tell whether the next text repeats this one.
	size  int
	start uint32
}

// choiceAt gives the state of a choice. Those past MaxChoices share one.
func (d *Decoder) choiceAt(index int) *choiceState {
	for len(d.perChoice) <= index {
		d.perChoice = append(d.perChoice, choiceState{usage: noUsage()})
	}
	return &d.perChoice[index]
}

// noteChoiceUsage takes the usage of one choice of a stream, or of a whole reply.
func (d *Decoder) noteChoiceUsage(index int, usage Usage) {
	if !d.Streamed {
		d.Usage.update(usage)
		return
	}
	d.choiceAt(index).usage.update(usage)
	total, counted := noUsage(), int64(0)
	for i := range d.perChoice {
		total = total.plus(d.perChoice[i].usage)
		if d.perChoice[i].usage.Input != Unknown {
			counted++
		}
	}
	// The choices of one prompt each repeat its count.
	if prompts := int64(d.head.Request.Prompts); prompts > 0 && counted > prompts {
		total.Input = total.Input * prompts / counted
		if total.Cached > 0 {
			total.Cached = total.Cached * prompts / counted
		}
	}
	d.Usage.update(total)
}
