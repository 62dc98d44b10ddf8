package sim

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func dataDir(t *testing.T) string {
	dir := os.Getenv(DataVariable)
	if dir == "" {
		t.Skip(DataVariable + " is not set")
	}
	return dir
}

func TestStepModelsAreFitsToSplitwise(t *testing.T) {
	file, err := os.Open(filepath.Join(dataDir(t), "traces", "splitwise-perf-model.csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for hardware, m := range map[string]StepModel{"h100-80gb": H100(), "a100-80gb": A100()} {
		var fit leastSquares
		for _, row := range rows {
			if row[0] != "llama2-70b" || row[1] != hardware || row[10] != "8" {
				continue
			}
			number := func(column int) float64 {
				value, err := strconv.ParseFloat(row[column], 64)
				if err != nil {
					t.Fatal(err)
				}
				return value
			}
			prompt, batch, reply := number(2), number(3), number(4)
			fit.add([terms]float64{1, 0, 0, batch * prompt, batch * prompt * prompt / 2}, number(7)/1000)
			fit.add([terms]float64{1, batch, batch * (prompt + reply/2), 0, 0}, number(8)/1000)
		}
		want := fit.solve()
		for i, got := range []float64{m.Base, m.PerStream, m.PerContext, m.PerPrompt, m.PerPair} {
			if !(math.Abs(got/want[i]-1) < 0.001) {
				t.Errorf("%s: coefficient %d is %.4g, the fit gives %.4g", hardware, i, got, want[i])
			}
		}
	}
}

const terms = 5

// leastSquares holds the normal equations of a fit on relative error.
type leastSquares [terms][terms + 1]float64

func (a *leastSquares) add(x [terms]float64, y float64) {
	for i := range terms {
		for j := range terms {
			a[i][j] += x[i] * x[j] / (y * y)
		}
		a[i][terms] += x[i] / y
	}
}

func (a *leastSquares) solve() (coefficients [terms]float64) {
	for pivot := range terms {
		for row := range terms {
			if row == pivot {
				continue
			}
			factor := a[row][pivot] / a[pivot][pivot]
			for column := range a[row] {
				a[row][column] -= factor * a[pivot][column]
			}
		}
	}
	for i := range terms {
		coefficients[i] = a[i][terms] / a[i][i]
	}
	return coefficients
}
