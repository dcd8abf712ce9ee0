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
				return &Endpoint{remote, service, lists}, nil
			}
		}
	}
	spelled := strings.Join(append([]string{u.Path, u.RawQuery}, request.Header.Values("Content-Type")...), " ")
	for range 2 { // some servers decode twice
		if decoded, err := url.PathUnescape(spelled); err == nil {
			spelled = decoded
		}
	}
	if request.ContentLength != 0 && strings.Contains(strings.ToLower(spelled), ReceivePack) {
		return nil, errors.New("this may be a push, but is not spelled as git spells one")
	}
	return nil, nil //nolint:nilnil // most requests are not git's
}

// OnlyGitHeaders removes the headers that git does not need, such as one that has a server take another method or path.
func OnlyGitHeaders(header http.Header) {
	for name := range header {
		switch name {
		case "Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Type", "Git-Protocol", "Pragma", "User-Agent":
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
