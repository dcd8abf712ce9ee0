package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"time"

	"marex/runner/internal/proxy"
)

const (
	maxDownloadBytes = 5 << 20
	maxRedirects     = 10
	maxWebHeapBytes  = 512 << 20
)

// web makes requests by way of the jail's proxy.
type web struct{ client *http.Client }

// overProxy runs a web body, which has its process to itself.
func overProxy(body func(web) (string, error)) (string, error) {
	address, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil || address.Host == "" {
		return "", errors.New("this call has no network")
	}
	go exitOnHugeHeap()
	return body(newWeb(address))
}

// exitOnHugeHeap ends the process if a page was built to swell when it is converted.
func exitOnHugeHeap() {
	var stats runtime.MemStats
	for range time.Tick(50 * time.Millisecond) {
		if runtime.ReadMemStats(&stats); stats.HeapAlloc > maxWebHeapBytes {
			fmt.Fprintf(os.Stderr, "the page needs over %s of memory\n", size(maxWebHeapBytes))
			os.Exit(1)
		}
	}
}

func newWeb(proxyAddress *url.URL) web {
	return web{&http.Client{
		Transport: &http.Transport{
			// Not ProxyFromEnvironment, which would go to loopback addresses directly, unasked.
			Proxy: http.ProxyURL(proxyAddress),
			OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
				return proxyError(response)
			},
			ForceAttemptHTTP2:      true,
			MaxResponseHeaderBytes: 1 << 20,
		},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if len(earlier) > maxRedirects {
				return fmt.Errorf("more than %d redirects", maxRedirects)
			}
			next.Header.Del("Referer") // the earlier URL may hold a query or a token
			_, err := parseWebURL(next.URL.String())
			return err
		},
	}}
}

// proxyError returns the proxy's own words, if the response is its and not the server's.
func proxyError(response *http.Response) error {
	if response.Header.Get(proxy.ErrorHeader) == "" {
		return nil
	}
	words, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // as much as came
	return errors.New(strings.TrimSpace(strings.TrimPrefix(string(words), "marex: ")))
}

// download is a response, read up to the size limit.
type download struct {
	status      string
	ok          bool
	url         *url.URL
	contentType string
	body        []byte
	// partial reports whether the body went on past the limit.
	partial bool
}

func (w web) get(address *url.URL, accept string) (download, error) {
	request := &http.Request{URL: address, Header: http.Header{"User-Agent": {"marex"}, "Accept": {accept}}}
	response, err := w.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return download{}, failed.Err
	} else if err != nil {
		return download{}, err
	}
	defer response.Body.Close()
	if err := proxyError(response); err != nil {
		return download{}, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDownloadBytes+1))
	if err != nil {
		return download{}, fmt.Errorf("the answer broke off: %w", err)
	}
	return download{
		status: cut(response.Status, 100), ok: response.StatusCode/100 == 2,
		url: response.Request.URL, contentType: response.Header.Get("Content-Type"),
		body: cut(body, maxDownloadBytes), partial: len(body) > maxDownloadBytes,
	}, nil
}
