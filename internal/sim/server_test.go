package sim

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// roundSteps takes 10 ms a step, and 1 ms more for each decoding stream.
func roundSteps() StepModel { return StepModel{Base: 0.010, PerStream: 0.001} }

func post(ctx context.Context, s *Server, body string) (*httptest.ResponseRecorder, time.Duration) {
	w, start := httptest.NewRecorder(), time.Now()
	s.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
	return w, time.Since(start).Round(time.Millisecond)
}

func withServer(t *testing.T, test func(*testing.T, *Server)) {
	synctest.Test(t, func(t *testing.T) {
		s := NewServer(Config{Steps: roundSteps(), Slots: 8})
		defer s.Close()
		test(t, s)
	})
}

func TestServerStreams(t *testing.T) {
	withServer(t, func(t *testing.T, s *Server) {
		w, took := post(t.Context(), s, `{"model":"a\"b","stream":true,"max_tokens":11,"stream_options":{"include_usage":true}}`)
		if took != 120*time.Millisecond {
			t.Errorf("took %v, want a prefill of 10 ms and ten steps of 11", took)
		}
		events := strings.Split(strings.TrimSuffix(w.Body.String(), "\n\ndata: [DONE]\n\n"), "\n\n")
		for _, event := range events {
			if !json.Valid([]byte(strings.TrimPrefix(event, "data: "))) {
				t.Errorf("not JSON: %s", event)
			}
		}
		if len(events) != 14 || !strings.Contains(events[13], `"completion_tokens":11`) {
			t.Errorf("want a role, 11 tokens, a finish and usage, got\n%s", w.Body)
		}
	})
}

func TestServerRefusesBadRequests(t *testing.T) {
	withServer(t, func(t *testing.T, s *Server) {
		for _, body := range []string{`{`, `{"max_tokens":-1}`, `{"max_tokens":1000000}`} {
			if w, _ := post(t.Context(), s, body); w.Code != http.StatusBadRequest || !json.Valid(w.Body.Bytes()) {
				t.Errorf("%s: got %d %s", body, w.Code, w.Body)
			}
		}
	})
}

func TestServerSwitchesTroubleOnAndOff(t *testing.T) {
	withServer(t, func(t *testing.T, s *Server) {
		expect := func(what string, from, to time.Duration) {
			t.Helper()
			w, took := post(t.Context(), s, `{"max_tokens":11}`)
			if took < from*time.Millisecond || took > to*time.Millisecond || strings.Count(w.Body.String(), tokenText) != 11 {
				t.Errorf("%s: took %v, want %d to %d ms; got %s", what, took, from, to, w.Body)
			}
		}
		s.SetSlowdown(2)
		expect("slowed", 240, 240)
		s.SetSlowdown(1)

		s.SetHiddenStreams(5)
		time.Sleep(time.Minute)
		expect("beside a tenant", 170, 195)
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if want := `vllm:num_requests_running{engine="0",model_name="simulated"} 5`; !strings.Contains(w.Body.String(), want) {
			t.Errorf("want %s in\n%s", want, w.Body)
		}
		s.SetHiddenStreams(0)
		time.Sleep(time.Second)

		s.SetHeldSlots(8)
		time.AfterFunc(time.Second, func() { s.SetHeldSlots(0) })
		expect("with no free slot", 1120, 1220)
		expect("alone again", 120, 120)
	})
}

func TestServerFreesTheSlotOfAClientThatLeft(t *testing.T) {
	withServer(t, func(t *testing.T, s *Server) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		defer func() {
			if aborted, g := recover(), s.Gauges(); aborted == nil || g.Running != 0 {
				t.Errorf("aborted with %v, leaving %+v", aborted, g)
			}
		}()
		post(ctx, s, `{"stream":true,"max_tokens":10000}`)
	})
}
