package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
	"github.com/tokenpace/tokenpace/internal/request"
)

func withH2C(server *http.Server) {
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
}

// overHTTP2 answers only a request that came over HTTP/2.
func overHTTP2() harness.Script {
	return harness.Script{func(x *harness.Exchange) bool {
		return x.Request.ProtoMajor == 2 || harness.Refuse(http.StatusHTTPVersionNotSupported, x.Request.Proto)(x)
	}, harness.Tokens(10, 0), harness.Finish()}
}

func TestH2COnBothSides(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, harness.StartUpstream(t, overHTTP2(), withH2C).URL, "--upstream.protocol", "h2c")
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	chat := harness.Chat{}.To(s.URL)
	chat.Client = &http.Client{Transport: transport}
	chat.OK(t)
	wantUsage(t, wantOutcomes(t, s, request.OK)[0], harness.ScriptInputTokens, 10)
}

func TestTLSOnBothSides(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewUnstartedServer(overHTTP2())
	upstream.EnableHTTP2 = true
	upstream.StartTLS()
	defer upstream.Close()
	key, err := x509.MarshalPKCS8PrivateKey(upstream.TLS.Certificates[0].PrivateKey)
	harness.Check(t, err)
	certFile := harness.WriteFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw})))
	keyFile := harness.WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	s := harness.Serve(t, upstream.URL, "--upstream.ca-file", certFile, "--listen.tls-cert", certFile, "--listen.tls-key", keyFile)
	chat := harness.Chat{}.To(strings.Replace(s.URL, "http:", "https:", 1))
	chat.Client = upstream.Client()
	chat.OK(t)
	wantUsage(t, wantOutcomes(t, s, request.OK)[0], harness.ScriptInputTokens, 10)

	distrustful := harness.Serve(t, upstream.URL)
	wantOwnError(t, harness.Chat{}.To(distrustful.URL).Expect(t, http.StatusServiceUnavailable), "unreachable")
	distrustful.AwaitOutput("certificate")
}
