package model

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/selfcheck/scripted"
)

// This test makes no connection.
func TestTheHostChoosesTheAPIAndTheKeysHeader(t *testing.T) {
	for _, c := range []struct {
		config     Config
		path, want string
	}{
		{Config{BaseURL: "https://api.openai.com/v1", Provider: "openai"}, "/v1/responses", "Authorization: Bearer k"},
		{Config{BaseURL: "https://api.openai.com/v1/chat/completions"}, "/v1/chat/completions", "Authorization: Bearer k"},
		{Config{BaseURL: "https://api.anthropic.com/v1", Provider: "anthropic"}, "/v1/messages", "X-Api-Key: k"},
		{Config{BaseURL: "https://gateway.test/v1/messages", Provider: "anthropic"}, "/v1/messages", "Authorization: Bearer k, X-Api-Key: k"},
		{Config{BaseURL: "https://gateway.test", Provider: "anthropic", KeyHeader: "authorization"}, "/messages", "Authorization: Bearer k"},
		{Config{BaseURL: "https://example.openai.azure.com/openai/v1"}, "/openai/v1/chat/completions", "Api-Key: k"},
		{Config{BaseURL: "https://gateway.test", Headers: map[string]string{"authorization": "Basic b"}}, "/chat/completions", "Authorization: Basic b"},
	} {
		e := newClient(t, c.config).endpoint
		var got []string
		for _, name := range []string{"Api-Key", "Authorization", "X-Api-Key"} {
			if value := e.header("k").Get(name); value != "" {
				got = append(got, name+": "+value)
			}
		}
		if path := e.base.Path + e.api.path(); path != c.path || strings.Join(got, ", ") != c.want {
			t.Errorf("%+v: %s with %q", c.config, path, got)
		}
	}
}

func TestAFetchedKeyIsFetchedAgainWhenRefused(t *testing.T) {
	denied := scripted.Step{Status: 401, Body: "no fetched-key-2 or fetched-key-3 here"}
	server := scripted.Serve(t, scripted.Say("a"), denied, scripted.Say("b"), denied, denied)
	fetches := 0
	client := newClient(t, Config{BaseURL: server.URL, FetchKey: func(context.Context) (string, error) {
		fetches++
		return fmt.Sprint("fetched-key-", fetches), nil
	}})
	complete(t, client, hello)
	complete(t, client, hello)
	_, err := client.Complete(t.Context(), hello, Observer{})
	var sent string
	for _, request := range server.Requests() {
		sent += strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer fetched-key-")
	}
	if sent != "11223" || err == nil || strings.Contains(err.Error(), "fetched-key") {
		t.Errorf("sent the keys %s, and got %v", sent, err)
	}
}

func TestCertificates(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, chat(`{"content":"hi"}`)) }))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "client.pem")
	both := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	fails := func(client *Client, remedy string) {
		t.Helper()
		_, err := client.Complete(t.Context(), hello, Observer{Retry: func(cause error, _ time.Duration) { t.Errorf("retried after %v", cause) }})
		if err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v, want %s", err, remedy)
		}
	}
	identified := newClient(t, Config{BaseURL: server.URL, CertificateFile: file, CertificateKeyFile: file})
	fails(identified, "SSL_CERT_FILE")
	trusting := func(client *Client) *Client {
		client.endpoint.http.Transport.(*http.Transport).TLSClientConfig.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
		return client
	}
	complete(t, trusting(identified), hello)
	for range 10 { // The server's alert races with the request.
		fails(trusting(newClient(t, Config{BaseURL: server.URL})), "clientCertificate")
	}
}

func TestListsOfModels(t *testing.T) {
	for body, want := range map[string][]Info{
		`{"data":[{"id":"b","max_model_len":8192},{"id":"a","context_length":"long"},{"id":""}]}`: {{"a", 0}, {"b", 8192}},
		`[{"id":"a","context_length":4096}]`:                                                      {{"a", 4096}},
		`{"data":[{"id":"a","meta":{"n_ctx":4096,"n_ctx_train":131072}}]}`:                        {{"a", 4096}},
		`<html>`: nil,
	} {
		if got := parseModels([]byte(body)); !slices.Equal(got, want) {
			t.Errorf("%s gives %v", body, got)
		}
	}
}

func TestTryingAnEndpoint(t *testing.T) {
	client, _ := connect(t, Config{}, scripted.Step{Text: "OK", Hang: true}, scripted.Step{Status: 503, Body: "down"})
	if err := client.Try(t.Context()); err != nil {
		t.Errorf("one that answers: %v", err)
	}
	if err := client.Try(t.Context()); err == nil || !strings.Contains(err.Error(), "down") {
		t.Errorf("one that does not: %v", err)
	}
}

func FuzzErrorsAndLists(f *testing.F) {
	f.Add(`{"error":{"code":429,"message":"max_tokens: 9 > 300; try again in 1e99 min; context length is 2,048"},"data":[{"id":"a"}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		parseModels([]byte(body))
		failure := reported([]byte(body))
		if limit := (&options{model: "m", maxOutput: 9000}).lowerCap(failure); limit < 0 || limit >= 9000 || failure.retryAfter < 0 || failure.ContextTokens < 0 {
			t.Errorf("a cap of %d after %#v", limit, failure)
		}
	})
}
