package intercept

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"marex/internal/testkit/must"
)

func TestEveryPartOfAResponseIsMasked(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		value := r.Header.Get("Authorization")
		w.Header().Set("Echo", value)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "After")
		for _, letter := range []byte(value) {
			_, _ = w.Write([]byte{letter})
			w.(http.Flusher).Flush()
		}
		w.Header().Set("After", value)
	}
	eachProtocol(t, echo, func(r *rig) {
		for _, value := range []string{"Bearer " + r.standIn, "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+r.standIn))} {
			interim := ""
			request := r.request("https://api.test/", "Authorization", value)
			got := r.send(request.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
					interim = header.Get("Echo")
					return nil
				},
			})))
			for part, text := range map[string]string{"the body": got.body, "the header": got.Header.Get("Echo"), "the trailer": got.Trailer.Get("After"), "the hint": interim} {
				r.equal(part, text, value)
			}
			if r.last().Header.Get("Authorization") == value {
				r.Error("the server got the stand-in")
			}
		}
	})
}

func TestAStoredSecretIsMaskedInItsUsualSpellings(t *testing.T) {
	spellings := func(text string) string {
		return fmt.Sprint(text, " ", url.QueryEscape(text), " ", strings.ReplaceAll(text, "/", `\/`))
	}
	r := newRig(t, "http/1.1", func(w http.ResponseWriter, r *http.Request) {
		if before := r.URL.Query().Get("before"); before != "" {
			fmt.Fprint(w, base64.StdEncoding.EncodeToString([]byte(before+secret+"after")))
		} else {
			fmt.Fprint(w, spellings(secret))
		}
	})
	r.get("https://api.test/")
	r.equal("the body", r.get("https://api.test/", "Authorization", "").body, spellings(r.standIn))
	for _, before := range []string{"a", "ab", "abc"} {
		decoded, _ := base64.StdEncoding.DecodeString(r.get("https://api.test/?before=" + before).body)
		r.contains(string(decoded), r.standIn[1:len(r.standIn)-1])
	}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, text)
	packer.Close()
	return packed.String()
}

func TestCompressedResponses(t *testing.T) {
	eachProtocol(t, func(w http.ResponseWriter, r *http.Request) {
		encoding := strings.TrimSuffix(r.URL.Path[1:], "/x.tar.gz")
		switch w.Header().Set("Content-Encoding", encoding); {
		case strings.HasSuffix(r.URL.Path, ".gz"):
			fmt.Fprint(w, gzipped("an archive"))
		case encoding == "deflate":
			packer := zlib.NewWriter(w)
			fmt.Fprint(packer, "token: ", secret)
			packer.Close()
		default:
			fmt.Fprint(w, gzipped("token: "+secret))
		}
	}, func(r *rig) {
		for accepted, asked := range map[string]string{"br, gzip, zstd": "gzip", "br": "identity"} {
			body := r.get("https://api.test/gzip", "Accept-Encoding", accepted).body
			r.equal("the gzip body", string(must.Get(io.ReadAll(must.Get(gzip.NewReader(strings.NewReader(body)))))), "token: "+r.standIn)
			r.equal("Accept-Encoding", r.last().Header.Get("Accept-Encoding"), asked)
		}
		body := r.get("https://api.test/deflate").body
		r.equal("the deflate body", string(must.Get(io.ReadAll(must.Get(zlib.NewReader(strings.NewReader(body)))))), "token: "+r.standIn)
		r.equal("a stored archive", r.get("https://api.test/gzip/x.tar.gz").body, gzipped("an archive"))
		r.contains(r.get("https://api.test/br").body, "cannot be checked")
	})
}

func TestATextIsNotReadInRanges(t *testing.T) {
	eachProtocol(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.URL.Path[1:])
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader("token: "+secret))
	}, func(r *rig) {
		r.equal("a text", r.get("https://api.test/application/json", "Range", "bytes=0-20").body, "token: "+r.standIn)
		r.equal("a download", r.get("https://api.test/application/zip", "Range", "bytes=0-4").body, "token")
	})
}

func TestAMalformedAnswerIsNotQuoted(t *testing.T) {
	r := newRig(t, "http/1.1", func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n", r.Header.Get("Authorization"), "\r\n\r\n")
	})
	r.contains(r.get("https://api.test/").body, r.standIn)
}

// Each side waits for the other's line, so a proxy that held either back would hang.
func TestBothDirectionsStream(t *testing.T) {
	eachProtocol(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		defer packer.Close()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
			fmt.Fprintln(packer, lines.Text(), secret)
			packer.Flush()
		}
	}, func(r *rig) {
		request := r.request("https://api.test/", "Accept-Encoding", "gzip")
		body, upload := io.Pipe()
		defer upload.Close()
		request.Method, request.Body = http.MethodPost, body
		go fmt.Fprintln(upload, 0)
		response, err := r.client.Do(request)
		if err != nil {
			r.Fatal(err)
		}
		defer response.Body.Close()
		lines := bufio.NewReader(must.Get(gzip.NewReader(response.Body)))
		for i := range 3 {
			r.equal("the line", must.Get(lines.ReadString('\n')), fmt.Sprintln(i, r.standIn))
			fmt.Fprintln(upload, i+1)
		}
	})
}

const (
	textFrame = 0x1
	pingFrame = 0x9
)

func frame(first byte, payload string) string {
	var s maskedSocket
	s.writeFrame(first, []byte(payload))
	return s.ready.String()
}

func TestWebSocket(t *testing.T) {
	r := newRig(t, "http/1.1", func(w http.ResponseWriter, r *http.Request) {
		conn, in, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 %s\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", secret, r.URL.Path[1:])
		// The first message ends as the secret starts, and must not wait for more.
		fmt.Fprint(conn, "\x81\x03ghp")
		if _, err := in.ReadByte(); err == nil {
			fmt.Fprint(conn, frame(textFrame, "a "+secret[:9]), frame(finalBit|pingFrame, secret), frame(finalBit, secret[9:]))
		}
	})
	upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Extensions", "permessage-deflate"}
	response, err := r.client.Do(r.request("https://api.test/websocket", upgrade...))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	r.equal("the status", response.Status, "101 Switching Protocols")
	r.equal("the first message", string(must.Get(io.ReadAll(io.LimitReader(response.Body, 5)))), "\x81\x03ghp")
	fmt.Fprint(response.Body.(io.Writer), "x")
	r.equal("the rest", string(must.Get(io.ReadAll(response.Body))), "\x01\x02a "+"\x89\x29"+r.standIn+"\x80\x29"+r.standIn)
	seen := r.last().Header
	r.equal("the handshake", seen.Get("Authorization")+seen.Get("Sec-WebSocket-Extensions"), "Bearer "+secret)
	r.contains(r.get("https://api.test/h2c", "Connection", "Upgrade", "Upgrade", "h2c").body, "cannot be checked")
}

// messages joins the payloads of the data frames in a stream, as far as they are well-formed.
func messages(stream io.Reader) (text string) {
	for s := (maskedSocket{source: bufio.NewReader(stream)}); s.readHeader() == nil; {
		payload, _ := io.ReadAll(io.LimitReader(s.source, int64(s.left)))
		if s.first&controlBit == 0 {
			if text += string(payload); s.first&finalBit != 0 {
				text += "\n"
			}
		}
	}
	return text
}

func maskFrames(stream, standIn string) string {
	var mask Mask
	mask.Add(secret, standIn)
	return messages(&maskedSocket{mask: &mask, source: bufio.NewReader(iotest.HalfReader(strings.NewReader(stream)))})
}

func TestFramesAreMaskedWhereverTheyAreSplit(t *testing.T) {
	long := strings.Repeat(".", maxFrameBytes-5) + secret + "."
	if got := maskFrames(frame(finalBit|textFrame, long), "short"); got != strings.ReplaceAll(long, secret, "short")+"\n" {
		t.Errorf("a long frame ends in %q", got[max(0, len(got)-60):])
	}
	rapid.Check(t, func(t *rapid.T) {
		message := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{secret, secret[:7], " ", strings.Repeat(".", 200)})).Draw(t, "parts"), "")
		stream, first, rest := "", byte(textFrame), message
		for ; rest != ""; first = 0 {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			stream, rest = stream+frame(first, rest[:size]), rest[size:]
		}
		if got := maskFrames(stream+frame(finalBit|first, ""), "a stand-in"); got != strings.ReplaceAll(message, secret, "a stand-in")+"\n" {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add(frame(textFrame, secret[:5]) + frame(finalBit|pingFrame, "") + frame(finalBit, secret[5:]))
	f.Add("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff" + secret)
	f.Fuzz(func(t *testing.T, stream string) {
		if got := maskFrames(stream, "a stand-in"); strings.Contains(got, secret) {
			t.Errorf("got %q", got)
		}
	})
}
