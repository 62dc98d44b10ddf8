package promquery

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/model"
)

const (
	minPiece, firstPiece, maxPiece = 10 * time.Second, 10 * time.Minute, 6 * time.Hour
	// piecePoints is the size to aim for, about 5 MB. It is far below any server's default limit on samples.
	piecePoints = 150_000
	// pieceBytes bounds an answer that could be asked for in shorter pieces, and lastResortBytes one that cannot.
	pieceBytes, lastResortBytes = 16 << 20, 512 << 20
	// nativePoints is the float samples that take as much room as one sample of a native histogram.
	nativePoints = 25
	// shrink is how much shorter the next piece is after one was too much, and the most that one may be longer than the last.
	shrink = 4
)

// piece is the samples of a stretch of time.
type piece struct {
	to       time.Time
	series   model.Matrix
	warnings []string
}

// fetcher cuts time into pieces that a server will give and that fit in memory.
type fetcher struct {
	client   *Client
	selector string
	// length is that of the next piece. ceiling is what the server's limits allow, as far as is known.
	length, ceiling time.Duration
	// answered is whether the server ever has. Until then, it is not waited for.
	answered bool
}

// next fetches the piece that begins at from, and ends no later than limit.
func (f *fetcher) next(ctx context.Context, from, limit time.Time, attempts int) (piece, error) {
	for attempt := 0; ; {
		length, bytes := min(f.length, limit.Sub(from)), int64(pieceBytes)
		if length <= minPiece {
			bytes = lastResortBytes
		}
		to := from.Add(length)
		// Servers differ on whether a range holds its first instant. A sample that comes twice is dropped later.
		promQL := fmt.Sprintf("%s[%ds]", f.selector, length/time.Second+1)
		value, warnings, failed := f.client.queryOnce(ctx, promQL, to, bytes)
		if failed == nil {
			series, ok := value.(model.Matrix)
			if vector, isVector := value.(model.Vector); !ok && (!isVector || len(vector) > 0) {
				return piece{}, fmt.Errorf("cannot query %s: it gives no raw samples for a range selector", f.client)
			}
			f.adapt(length, series)
			return piece{to, series, warnings}, nil
		}
		f.answered = f.answered || failed.answered
		again := failed.transient && f.answered && attempt+1 < attempts
		switch {
		case ctx.Err() != nil:
			return piece{}, fmt.Errorf("cannot query %s: %w", f.client, ctx.Err())
		case failed.tooMuch && length > minPiece && (!failed.transient || attempt > 0):
			f.length = max(length/shrink, minPiece)
			f.ceiling = max(length/2, minPiece)
		case again && failed.wait(ctx, attempt):
			attempt++
		default:
			return piece{}, fmt.Errorf("cannot query %s: %w", f.client, failed)
		}
	}
}

// adapt sets the length of the next piece from the size of the last.
func (f *fetcher) adapt(length time.Duration, series model.Matrix) {
	points := 1
	for _, s := range series {
		points += len(s.Values) + nativePoints*len(s.Histograms)
	}
	// A ceiling creeps up again, as the fleet may have shrunk or the server recovered.
	f.answered, f.ceiling = true, min(f.ceiling+f.ceiling/50, maxPiece)
	fitting := time.Duration(float64(length) * min(piecePoints/float64(points), shrink))
	if length < f.length && fitting > length {
		fitting = max(fitting, f.length) // a last short piece says nothing against longer ones
	}
	f.length = min(max(fitting, minPiece), f.ceiling)
}
