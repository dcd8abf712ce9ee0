package gitwire

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"marex/approvals"
)

// Endpoint is one of the four requests of git's HTTP protocol.
type Endpoint struct {
	Remote  approvals.Remote
	Service string
	// Lists is set for the GET that lists the refs, and not for the POST that follows it.
	Lists bool
}

// Pushes reports whether the request's body is a [Push].
func (e Endpoint) Pushes() bool { return e.Service == ReceivePack && !e.Lists }

// ParseEndpoint returns nil for a request that is not git's. The error is for one that is not spelled as git
// would, but that a server might still take for a push.
func ParseEndpoint(request *http.Request) (*Endpoint, error) {
	endpoint := exactEndpoint(request)
	if request.ContentLength == 0 || endpoint != nil && endpoint.Pushes() {
		return endpoint, nil
	}
	spelled := strings.Join(append([]string{request.URL.Path, request.URL.RawQuery}, request.Header.Values("Content-Type")...), " ")
	// Some servers decode twice, and pass over a malformed escape.
	if strings.Contains(strings.ToLower(unescape(unescape(spelled))), ReceivePack) {
		return nil, errors.New("this may be a push, but is not spelled as git spells one")
	}
	return endpoint, nil
}

func unescape(text string) string {
	parts := strings.Split(text, "%")
	for i, part := range parts[1:] {
		if decoded, err := url.PathUnescape("%" + part); err == nil {
			parts[i+1] = decoded
		} else {
			parts[i+1] = "%" + part
		}
	}
	return strings.Join(parts, "")
}

func exactEndpoint(request *http.Request) *Endpoint {
	u := request.URL
	for _, service := range []string{UploadPack, ReceivePack} {
		lists := request.Method == http.MethodGet && u.RawQuery == "service="+service && request.ContentLength == 0
		suffix := "/" + service
		if lists {
			suffix = "/info/refs"
		}
		if path, ok := strings.CutSuffix(u.EscapedPath(), suffix); ok && (lists || request.Method == http.MethodPost && u.RawQuery == "") {
			remote, err := approvals.ParseRemote(u.Scheme + "://" + u.Host + path)
			if err == nil && remote.Path == path {
				return &Endpoint{remote, service, lists}
			}
		}
	}
	return nil
}

// OnlyGitHeaders removes the headers that git does not need, such as one that has a server take another method or path.
func OnlyGitHeaders(header http.Header) {
	for name := range header {
		switch name {
		case "Accept", "Accept-Encoding", "Accept-Language", "Authorization", "Content-Encoding", "Content-Type", "Git-Protocol", "Pragma", "User-Agent":
		default:
			delete(header, name)
		}
	}
}

// RejectionResponse is [Push.Rejection] over HTTP.
func (p *Push) RejectionResponse(reason string) *http.Response {
	report := p.Rejection(reason)
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/x-" + ReceivePack + "-result"}},
		Body: io.NopCloser(strings.NewReader(report)), ContentLength: int64(len(report)),
	}
}
