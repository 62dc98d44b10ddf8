package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"syscall"
	"time"
)

const (
	attempts       = 4
	attemptTimeout = 10 * time.Second
	// The pauses between attempts are 1, 4 and 16 s, or what the receiver asks for up to maxPause.
	firstPause  = time.Second
	pauseFactor = 4
	maxPause    = time.Minute
)

// webhook posts to an address that no error of its own quotes, not even in part.
type webhook struct {
	address string
	client  *http.Client
}

func newWebhook(address *url.URL) *webhook {
	return &webhook{address.String(), &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
		Timeout:   attemptTimeout,
		// A redirect would pass the address on as the referrer, and most turn the post into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (w *webhook) post(ctx context.Context, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, pause*pauseFactor {
		retry, asked, err := w.try(ctx, body)
		if !retry || attempt == attempts {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(min(max(pause, asked), maxPause)):
		}
	}
}

// try posts once, and says whether another try may succeed, and how long the receiver asks to wait.
func (w *webhook) try(ctx context.Context, body []byte) (retry bool, asked time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.address, bytes.NewReader(body))
	if err != nil {
		return false, 0, errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "tokenpace")
	reply, err := w.client.Do(request)
	if err != nil {
		return true, 0, withoutAddress(err)
	}
	_ = reply.Body.Close()
	status := reply.StatusCode
	if status < http.StatusMultipleChoices {
		return false, 0, nil
	}
	seconds, _ := strconv.ParseInt(reply.Header.Get("Retry-After"), 10, 32)
	retry = status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= http.StatusInternalServerError
	return retry, time.Duration(seconds) * time.Second, fmt.Errorf("it answered %d %s", status, http.StatusText(status))
}

func withoutAddress(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its host name cannot be resolved")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its certificate is not trusted")
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() || errors.Is(err, context.Canceled) {
		return errors.New("it did not answer in time")
	}
	return errors.New("the connection failed")
}
