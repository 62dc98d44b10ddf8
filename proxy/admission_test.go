package proxy

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tokenpace/tokenpace/proxy/budget"
)

// tight is a small budget that tells what it has given up.
type tight struct {
	*budget.Budget
	shed sync.Map
}

func newTight() *tight {
	b := &tight{}
	b.Budget = budget.New(budget.MinLimit, func(use budget.Use) { b.shed.Store(use, true) })
	return b
}

// fill takes all but spare bytes of what requests may have.
func (b *tight) fill(spare int64) (undo func()) {
	account := budget.Account{Budget: b.Budget, Use: budget.Request}
	for account.Take(1 << 10) {
	}
	account.Give(int(spare))
	b.shed.Clear()
	return account.Close
}

func (b *tight) gaveUp(use budget.Use) bool {
	_, ok := b.shed.Load(use)
	return ok
}

func TestAFullBudgetRefusesNewRequestsAndSparesOpenOnes(t *testing.T) {
	memory, release := newTight(), make(chan bool)
	bulk := strings.Repeat("x", 1<<20)
	upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		flush(w, "ok")
		if req.Method == http.MethodPost {
			<-release
			flush(w, bulk)
		}
	}))
	r := newRig(t, upstream.URL, Options{Budget: memory.Budget, Vital: func(req *http.Request) bool { return req.Method == http.MethodGet }}, false)
	open := r.post("")
	expectNext(t, open.body, "ok")

	undo := memory.fill(0)
	expectOwnError(t, r.post("{}"), http.StatusServiceUnavailable, Overloaded)
	if got := r.do(shape{method: http.MethodGet}.request(r, "/health", "")); got.status != http.StatusOK {
		t.Errorf("health gave %d", got.status)
	}
	close(release)
	if rest := readAll(t, open.body); rest != bulk || !memory.gaveUp(budget.CopyBuffer) || !memory.gaveUp(budget.Request) {
		t.Errorf("the open stream got %d bytes, or a step was not counted", len(rest))
	}
	undo()
	expectNext(t, r.post("").body, "ok")
}

func TestWithoutRoomForACopyTheBodyStillPasses(t *testing.T) {
	memory := newTight()
	upstream := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, readAll(t, req.Body)) }))
	r := newRig(t, upstream.URL, Options{Budget: memory.Budget}, false)
	readAll(t, r.post("only a connection that is reused needs a copy").body)
	defer memory.fill(1 << 20)()
	body := strings.Repeat("x", maxTape/2)
	if got := readAll(t, r.post(body).body); got != body || !memory.gaveUp(budget.RetryCopy) {
		t.Errorf("%d of %d bytes came back, or the copy was not counted", len(got), len(body))
	}
}

func TestALargeHeaderDrawsOnTheBudget(t *testing.T) {
	memory := newTight()
	r := newRig(t, serve(t, http.NotFoundHandler()).URL, Options{Budget: memory.Budget}, false)
	defer memory.fill(256 << 10)()
	for size, want := range map[int]int{1 << 10: http.StatusNotFound, 512 << 10: http.StatusServiceUnavailable} {
		req := r.request(context.Background(), nil)
		req.Header.Set("X-Padding", strings.Repeat("x", size))
		if got := r.do(req); got.status != want {
			t.Errorf("a header of %d bytes gave %d, want %d", size, got.status, want)
		}
	}
}
