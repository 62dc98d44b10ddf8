package drift

// knot is a point of a line, with the weight of the evidence for it.
type knot struct{ x, y, weight float64 }

// line is piecewise linear. Its knots are in order of x.
type line []knot

// at interpolates between the knots, and is flat beyond them.
func (l line) at(x float64) float64 {
	if x <= l[0].x {
		return l[0].y
	}
	for i := 1; i < len(l); i++ {
		if a, b := l[i-1], l[i]; x < b.x {
			return a.y + (b.y-a.y)*(x-a.x)/(b.x-a.x)
		}
	}
	return l.last().y
}

func (l line) last() knot { return l[len(l)-1] }

// makeRising replaces each run of knots that falls by its weighted mean.
func (l line) makeRising() {
	type run struct {
		mean
		from int
	}
	var runs []run
	for i, k := range l {
		next := run{mean{k.y * k.weight, k.weight}, i}
		for len(runs) > 0 && runs[len(runs)-1].or(0) > next.or(0) {
			previous := runs[len(runs)-1]
			next = run{mean{previous.sum + next.sum, previous.weight + next.weight}, previous.from}
			runs = runs[:len(runs)-1]
		}
		runs = append(runs, next)
	}
	end := len(l)
	for i := len(runs) - 1; i >= 0; i-- {
		for j := runs[i].from; j < end; j++ {
			l[j].y = runs[i].or(0)
		}
		end = runs[i].from
	}
}
