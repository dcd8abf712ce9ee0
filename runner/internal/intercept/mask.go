package intercept

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"marex/runner/internal/replace"
)

// Mask takes secrets out of what a server sends back. The zero value takes out nothing.
type Mask struct {
	swaps []swap // the longest secret first, so that one that holds another goes whole
}

type swap struct{ secret, standIn string }

// Add has the secret replaced: as it is, and as JSON, a URL, HTML or base64 would spell it.
func (m *Mask) Add(secret, standIn string) {
	m.addExact(secret, standIn)
	for _, spell := range []func(string) string{url.QueryEscape, url.PathEscape, html.EscapeString, inJSON, inStrictJSON} {
		m.addExact(spell(secret), spell(standIn))
	}
	if len(secret) >= minStandInBytes {
		for offset := range 3 {
			m.addExact(inBase64(secret, offset), inBase64(standIn, offset))
		}
	}
}

func (m *Mask) addExact(secret, standIn string) {
	if secret != "" && !slices.ContainsFunc(m.swaps, func(s swap) bool { return s.secret == secret }) {
		m.swaps = append(m.swaps, swap{secret, standIn})
		slices.SortStableFunc(m.swaps, func(a, b swap) int { return len(b.secret) - len(a.secret) })
	}
}

func inJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string, which cannot fail
	return string(quoted[1 : len(quoted)-1])
}

// inStrictJSON also escapes slashes, as PHP does.
func inStrictJSON(text string) string { return strings.ReplaceAll(inJSON(text), "/", `\/`) }

// inBase64 returns the characters that depend on the text alone, when offset bytes come before it.
func inBase64(text string, offset int) string {
	encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(offset*8+5)/6 : (offset+len(text))*8/6]
}

func (m *Mask) text(text string) string {
	for _, s := range m.swaps {
		text = strings.ReplaceAll(text, s.secret, s.standIn)
	}
	return text
}

func (m *Mask) header(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			values[i] = m.text(value)
		}
		// net/http has changed the letter case of the name.
		if slices.ContainsFunc(m.swaps, func(s swap) bool {
			return len(s.secret) >= minStandInBytes && strings.Contains(strings.ToLower(name), strings.ToLower(s.secret))
		}) {
			delete(header, name)
		}
	}
}

func (m *Mask) writer(next io.WriteCloser) io.WriteCloser {
	for _, s := range slices.Backward(m.swaps) {
		next = replace.Writer(next, s.secret, s.standIn)
	}
	return next
}

// RoundTrip sends a request, and masks all of the answer: headers, body, trailers, WebSocket messages or error.
func (m *Mask) RoundTrip(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if len(m.swaps) == 0 {
		return next.RoundTrip(request)
	}
	askedForGzip := askForReadable(request.Header)
	request = request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		// This runs before the proxy's own hook, which passes the interim response on.
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			m.header(http.Header(header))
			return nil
		},
	}))
	response, err := next.RoundTrip(request)
	if err == nil && isPartOfText(response) && request.Body == nil {
		response.Body.Close()
		request = request.Clone(request.Context())
		request.Header.Del("Range")
		response, err = next.RoundTrip(request)
	}
	if err == nil {
		// Some servers label a stored archive as gzip-encoded, and the client checks its hash.
		archive := !askedForGzip && (strings.HasSuffix(request.URL.Path, ".gz") || strings.HasSuffix(request.URL.Path, ".tgz"))
		if err = m.response(response, archive); err == nil {
			return response, nil
		}
		response.Body.Close()
	}
	if masked := m.text(err.Error()); masked != err.Error() { // it may quote a malformed answer
		err = errors.New(masked)
	}
	return nil, err
}

// askForReadable leaves a server no encoding or protocol in which a secret would go unseen.
func askForReadable(header http.Header) (gzipped bool) {
	accepted := strings.ToLower(strings.Join(header.Values("Accept-Encoding"), ","))
	gzipped = strings.Contains(accepted, "gzip") && header.Get("Range") == ""
	if header.Set("Accept-Encoding", "identity"); gzipped {
		header.Set("Accept-Encoding", "gzip")
	}
	header.Del("Grpc-Accept-Encoding")
	header.Del("Sec-Websocket-Extensions")
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
		header.Del("Upgrade")
		header.Del("Connection")
	}
	return gzipped
}

// isPartOfText reports whether a response is a range of a page, through which a secret could be read piece by piece.
// Ranges of other files pass, since downloads depend on them.
func isPartOfText(response *http.Response) bool {
	kind := strings.ToLower(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusPartialContent &&
		slices.ContainsFunc([]string{"text/", "multipart/", "json", "xml"}, func(word string) bool { return strings.Contains(kind, word) })
}

func (m *Mask) response(response *http.Response, archive bool) error {
	m.header(response.Header)
	m.header(response.Trailer)
	response.Status = "" // the standard words for the code are sent instead
	if response.StatusCode == http.StatusSwitchingProtocols {
		return m.webSocket(response)
	} else if isPartOfText(response) {
		return errors.New("it answered with a range of a text, which cannot be checked for the secret")
	}
	empty := response.Request.Method == http.MethodHead || response.ContentLength == 0 || response.StatusCode == http.StatusNotModified
	body := &maskedBody{mask: m, response: response, Closer: response.Body, source: response.Body}
	body.sink = nopCloser{&body.ready}
	sameLength := !slices.ContainsFunc(m.swaps, func(s swap) bool { return len(s.secret) != len(s.standIn) })
	// The body is packed again, without the work of compressing it, for a client that expects the encoding.
	switch encoding := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ",")); {
	case empty:
		sameLength = true
	case encoding == "", encoding == "identity", encoding == "gzip" && archive:
	case encoding == "gzip", encoding == "x-gzip":
		packer, _ := gzip.NewWriterLevel(&body.ready, gzip.NoCompression)
		body.unpack = func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
		body.sink, sameLength = flushing{packer}, false
	case encoding == "deflate":
		packer, _ := zlib.NewWriterLevel(&body.ready, zlib.NoCompression)
		body.unpack = func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }
		body.sink, sameLength = flushing{packer}, false
	default:
		return fmt.Errorf("it answered in the encoding %.40q, which was not asked for and cannot be checked for the secret", encoding)
	}
	if !sameLength {
		response.ContentLength = -1
		response.Header.Del("Content-Length")
	}
	body.sink, response.Body = m.writer(body.sink), body
	return nil
}

// maskedBody reads from source, and returns what comes out of sink.
type maskedBody struct {
	io.Closer
	mask     *Mask
	response *http.Response
	// unpack wraps source at the first read, so that the headers do not wait for the body.
	unpack func(io.Reader) (io.Reader, error)
	source io.Reader
	sink   io.WriteCloser // writes to ready, and so cannot fail
	ready  bytes.Buffer
	err    error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	if b.unpack != nil {
		b.source, b.err = b.unpack(b.source)
		b.unpack = nil
	}
	for b.ready.Len() == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.source.Read(p)
		_, _ = b.sink.Write(p[:n])
		if errors.Is(b.err, io.EOF) {
			_ = b.sink.Close()
		}
	}
	if b.ready.Len() > 0 {
		return b.ready.Read(p)
	}
	return 0, b.err
}

// Close masks the trailers, which are complete only now.
func (b *maskedBody) Close() error {
	err := b.Closer.Close()
	b.mask.header(b.response.Trailer)
	return err
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// flushing keeps a compressor from holding a streamed body back.
type flushing struct {
	compressor interface {
		io.WriteCloser
		Flush() error
	}
}

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.compressor.Write(p)
	return n, errors.Join(err, f.compressor.Flush())
}

func (f flushing) Close() error { return f.compressor.Close() }
