package daemon

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/tokenpace/tokenpace/internal/status"
)

func TestTheHealthPortNeedsNoPasswordAndShowsNothingElse(t *testing.T) {
	options := DefaultOptions()
	options.WebAddress, options.HealthAddress, options.WebConfigFile = "127.0.0.1:0", "127.0.0.1:0", filepath.Join(t.TempDir(), "web.yaml")
	users := "basic_auth_users:\n  operator: $2y$04$abcdefghijklmnopqrstuuabcdefghijklmnopqrstuvwxyzabcde\n"
	if err := os.WriteFile(options.WebConfigFile, []byte(users), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Open(status.Info{}); err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		stopped <- s.Serve(ctx, func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		})
	}()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	health := AddressOf(s.healthListener)
	for url, want := range map[string]int{
		s.WebAddr() + "/readyz": http.StatusUnauthorized, health + "/readyz": http.StatusOK, health + "/healthz": http.StatusOK,
		health + "/metrics": http.StatusNotFound, health + "/api/v1/status": http.StatusNotFound,
	} {
		resp, err := client.Get("http://" + url)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode != want {
			t.Errorf("%s: got %d, want %d", url, resp.StatusCode, want)
		}
	}
	stop()
	if <-stopped != nil {
		t.Error("the daemon did not stop cleanly")
	}
}
