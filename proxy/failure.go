package proxy

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
)

// fail answers a request that got no reply from the upstream.
func (c *call) fail(err error) {
	if c.clientGone() {
		c.result.Ending = ClientLeft
		c.abort() // a client that is only half closed would get an empty 200
		return
	}
	ending := Unreachable
	status := http.StatusServiceUnavailable
	message := "the upstream cannot be reached"
	switch {
	case errors.Is(err, errTooMany), errors.Is(err, errNoMemory):
		ending, message = Overloaded, "the request was not forwarded"
	case c.link.reached || c.result.Status != 0:
		ending = NoReply
		status = http.StatusBadGateway
		message = "the upstream gave no usable reply"
	}
	c.result.Ending, c.result.Status = ending, status
	reason := cause(err)
	if observer := c.proxy.options.Observer; observer != nil {
		observer.Failed(ending, reason)
	}
	if c.upload != nil {
		c.upload.drain()
	}

	body, _ := json.Marshal(map[string]any{"error": map[string]any{
		"message": "tokenpace: " + message + ": " + reason, "type": "server_error", "param": nil, "code": ending,
	}})
	w := c.writer
	header := w.Header()
	header.Set(ErrorHeader, string(ending))
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	if status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	c.closeIfUploading()
	if errors.Is(err, errNoMemory) && c.in.ProtoMajor == 1 {
		header.Set("Connection", "close") // which frees its memory for the next refusal
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// cause words an error without the bytes that net/http quotes in some of its own.
func cause(err error) string {
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate.Error()
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "it does not speak TLS"
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Err.Error()
	}
	switch {
	case errors.Is(err, errTooMany), errors.Is(err, errNoMemory):
		return err.Error()
	case errors.Is(err, errMayHaveRun), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "it closed the connection"
	}
	return "the connection failed, or the answer was not HTTP"
}
