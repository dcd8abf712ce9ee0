package tools

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"marex/runner/internal/proxy"
)

func site(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// proxyFor returns a proxy that allows only the given servers.
func proxyFor(t *testing.T, servers ...*httptest.Server) *proxy.Proxy {
	p := proxy.New(proxy.Options{Decide: func(_ context.Context, target proxy.Target) error {
		for _, server := range servers {
			if target.String() == server.Listener.Addr().String() {
				return nil
			}
		}
		return fmt.Errorf("%s was refused: the user said no", target)
	}})
	t.Cleanup(p.Close)
	return p
}

func webFor(t *testing.T, servers ...*httptest.Server) web {
	p := proxyFor(t, servers...)
	w := newWeb(&url.URL{Scheme: "http", Host: "proxy.test"})
	w.client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go p.Serve(theirs)
		return ours, nil
	}
	return w
}

func fetchPage(t *testing.T, contentType, body string) (string, error) {
	server := site(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, body)
	})
	return webFor(t, server).fetch(WebFetchArgs{URL: server.URL + "/docs/page"})
}

func TestFetchTurnsHTMLIntoMarkdown(t *testing.T) {
	text, err := fetchPage(t, "text/html", `<title>The  page</title><style>p{}</style><script>hidden()</script>
		<h1>Head</h1><p><a href="next">on</a> <img alt=pic src="data:image/png;base64,AAAA"><pre><code>a &lt; b</code></pre>
		<table><tr><th>k<th colspan=99999999>v<tr><td>1<td>2</table>`)
	must(t, err)
	wantWords(t, text, "Title: The page\n", "# Head", "/docs/next)", "```\na < b\n```", "| k | v |", "| 1 | 2 |")
	if strings.Contains(text, "hidden") || strings.Contains(text, "AAAA") {
		t.Fatal(text)
	}
}

func TestFetchShowsTheTextOfAPageThatNestsTooDeep(t *testing.T) {
	text, err := fetchPage(t, "text/html", strings.Repeat("<div>", 513)+"a &amp; b<script>hidden()</script><p>end")
	must(t, err)
	wantWords(t, text, "Only the text is shown", "]\na & b\nend\n")
}

func TestFetchDecodes(t *testing.T) {
	for _, c := range []struct{ contentType, body, want string }{
		{"text/plain; charset=iso-8859-1", "caf\xe9", "café"},
		{"text/html", "<meta charset=shift_jis><p>\x93\xfa\x96\x7b", "日本"},
		{"text/html", strings.Repeat(" ", 2000) + "café", "café"},
		{"text/plain", formats["UTF-16BE"]("café"), "café"},
		{"application/json", `{"a": "<b>"}`, `{"a": "<b>"}`},
	} {
		text, err := fetchPage(t, c.contentType, c.body)
		must(t, err)
		wantText(t, text, c.want)
	}
	_, err := fetchPage(t, "image/png", "\x89PNG\x00")
	wantError(t, err, "image/png, not text")
}

func TestFetchLimits(t *testing.T) {
	server := site(t, func(w http.ResponseWriter, r *http.Request) {
		switch hops, err := strconv.Atoi(r.URL.Path[1:]); {
		case r.URL.Path == "/endless":
			w.Header().Set("Content-Encoding", "gzip")
			for zip := gzip.NewWriter(w); r.Context().Err() == nil; {
				_, _ = io.WriteString(zip, strings.Repeat("x", 1<<20))
				_ = zip.Flush()
			}
		case r.URL.Path == "/file":
			http.Redirect(w, r, "file:///notes.txt", http.StatusFound)
		case err != nil:
			http.Error(w, "no such page", http.StatusNotFound)
		case hops > 0:
			http.Redirect(w, r, strconv.Itoa(hops-1), http.StatusFound)
		default:
			fmt.Fprint(w, "arrived", r.Referer())
		}
	})
	fetch := func(path string) (string, error) {
		return webFor(t, server).fetch(WebFetchArgs{URL: server.URL + path})
	}
	text, err := fetch("/endless")
	must(t, err)
	wantWords(t, text[maxDownloadBytes:], "goes on past 5 MiB")
	text, err = fetch("/10")
	must(t, err)
	wantText(t, text, "[Redirected to "+server.URL+"/0]\n\narrived")
	for path, words := range map[string]string{"/11": "more than 10 redirects", "/file": "start with http", "/gone": "404 Not Found\nno such page"} {
		_, err = fetch(path)
		wantError(t, err, words)
	}
}

func TestEachRedirectIsChecked(t *testing.T) {
	refused := site(t, func(http.ResponseWriter, *http.Request) { t.Error("the refused server was reached") })
	allowed := site(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Path[1:]+"://"+refused.Listener.Addr().String(), http.StatusFound)
	})
	for _, scheme := range []string{"http", "https"} {
		_, err := webFor(t, allowed).fetch(WebFetchArgs{URL: allowed.URL + "/" + scheme})
		wantError(t, err, refused.Listener.Addr().String()+" was refused: the user said no")
	}
}

func TestFetchChecksCertificates(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "secure") }))
	defer server.Close()
	_, err := webFor(t, server).fetch(WebFetchArgs{URL: server.URL})
	wantError(t, err, "certificate")

	trusting := webFor(t, server)
	trusting.client.Transport.(*http.Transport).TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	text, err := trusting.fetch(WebFetchArgs{URL: server.URL})
	must(t, err)
	wantText(t, text, "secure")
}

func TestSearch(t *testing.T) {
	const query = "a&format=html #é"
	server := site(t, func(w http.ResponseWriter, r *http.Request) {
		switch q := r.URL.Query(); {
		case r.URL.Path != "/search" || q.Get("format") != "json":
			http.Error(w, "", http.StatusForbidden)
		case q.Get("q") == query && q.Get("language") == "en":
			fmt.Fprint(w, `{"results": [{"title": "One\ntwo", "url": "https://a.test/", "content": "text"}`+strings.Repeat(`,{"title": "x"}`, 10)+`]}`)
		case q.Get("q") == "none":
			fmt.Fprint(w, `{"results": []}`)
		default:
			fmt.Fprint(w, "<html>")
		}
	})
	w := webFor(t, server)
	text, err := w.search(server.URL+"?language=en", WebSearchArgs{Query: query})
	must(t, err)
	wantWords(t, text, "1. One two\n   https://a.test/\n   text\n", "10. x")
	if strings.Contains(text, "11.") {
		t.Fatal(text)
	}
	text, _ = w.search(server.URL+"/search", WebSearchArgs{Query: "none"})
	wantText(t, text, "No results.")
	_, err = w.search(server.URL, WebSearchArgs{Query: "other"})
	wantError(t, err, "not a list of results")
	_, err = w.search(server.URL+"/other", WebSearchArgs{Query: "x"})
	wantError(t, err, "403 Forbidden; searchUrl must")
}
