package approvals

import (
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// Remote is a git repository on a server.
type Remote struct {
	// Scheme is https, http or ssh. Port is empty if the URL names none, or names that of its HTTP scheme.
	Scheme, User, Host, Port string
	// Path is what the server is asked for. Over HTTP it is escaped, and has no final slash.
	Path string
}

const maxRemoteBytes = 1024

// These list what may reach ssh's arguments, a server's shell and a credential helper.
var remoteSyntax = sync.OnceValue(func() (syntax struct{ scp, user, port, httpPath *regexp.Regexp }) {
	syntax.scp = regexp.MustCompile(`^(?:([^/:]+)@)?(\[[0-9a-fA-F:]+\]|[^/:@]+):(.+)$`)
	syntax.user = regexp.MustCompile(`^(\w[\w.+@-]*)?$`)
	syntax.port = regexp.MustCompile(`^([1-9][0-9]{0,4})?$`)
	syntax.httpPath = regexp.MustCompile(`^(/\.?([\w~+@=,-]|%20|%[89A-Fa-f][0-9A-Fa-f])([\w~+@=,.-]|%20|%[89A-Fa-f][0-9A-Fa-f])*)*$`)
	return syntax
})

// ParseRemote parses a URL as git does, and drops any password.
func ParseRemote(text string) (Remote, error) {
	var r Remote
	syntax := remoteSyntax()
	if text = strings.TrimSpace(text); strings.Contains(text, "://") {
		if u, err := url.Parse(text); err == nil && !strings.ContainsAny(text, "?#") {
			r = Remote{strings.TrimPrefix(u.Scheme, "git+"), u.User.Username(), u.Hostname(), u.Port(), u.Path}
			if r.Scheme != "ssh" {
				r.Host, r.Path = strings.ToLower(r.Host), strings.TrimRight(u.EscapedPath(), "/")
			} else if strings.HasPrefix(r.Path, "/~") {
				r.Path = r.Path[1:]
			}
		}
	} else if parts := syntax.scp.FindStringSubmatch(text); parts != nil {
		r = Remote{"ssh", parts[1], strings.Trim(parts[2], "[]"), "", parts[3]}
	}
	if r.Scheme == "https" && r.Port == "443" || r.Scheme == "http" && r.Port == "80" {
		r.Port = ""
	}
	if len(text) > maxRemoteBytes || !r.isPlain() {
		return Remote{}, fmt.Errorf("%.200q is not the URL of a git remote, such as https://example.com/team/app.git or git@example.com:team/app.git", text)
	}
	return r, nil
}

func (r Remote) isPlain() bool {
	syntax := remoteSyntax()
	if _, err := r.Server(); err != nil || strings.ContainsAny(r.Host, "* %") || strings.HasPrefix(r.Host, "-") ||
		!syntax.user.MatchString(r.User) || !syntax.port.MatchString(r.Port) {
		return false
	}
	if r.Scheme != "ssh" {
		return (r.Scheme == "https" || r.Scheme == "http") && syntax.httpPath.MatchString(r.Path)
	}
	// The server's shell reads the path between single quotes. "helper::address" is not ssh at all.
	return r.Path != "" && r.Path == strings.TrimSpace(r.Path) && !strings.ContainsAny(r.Path[:1], "-:") && !strings.Contains(r.Path, "://") &&
		!strings.ContainsFunc(r.Path, func(c rune) bool {
			return !unicode.IsPrint(c) || c == unicode.ReplacementChar || strings.ContainsRune(`'!\%?#`, c)
		})
}

// Server returns the host and port. For ssh, the user's ssh config may lead them elsewhere.
func (r Remote) Server() (Host, error) {
	port := r.Port
	if port == "" {
		port = map[string]string{"https": "443", "http": "80", "ssh": "22"}[r.Scheme]
	}
	return ParseHost(net.JoinHostPort(r.Host, port))
}

// Authority returns the host and port as a URL spells them.
func (r Remote) Authority() string {
	return strings.TrimSuffix(net.JoinHostPort(r.Host, r.Port), ":")
}

// String returns the one spelling that prompts, grants and records use. Over HTTP it has no user, who may be a token.
func (r Remote) String() string {
	if r.Scheme != "ssh" {
		return r.Scheme + "://" + r.Authority() + r.Path
	}
	login := strings.TrimPrefix(r.User+"@"+r.Authority(), "@")
	if r.Port == "" && !strings.HasPrefix(r.Path, "/") {
		return login + ":" + r.Path
	}
	return "ssh://" + login + "/" + strings.TrimPrefix(r.Path, "/")
}

// UserIsToken reports whether the secret of a login is its user, as in https://TOKEN@example.com.
func UserIsToken(user, password string) bool {
	const shortestToken = 16
	return password == "x-oauth-basic" || password == "" && len(user) >= shortestToken
}

// ParseBranches parses an entry of pushAllow: a branch, in which * stands for any text, slashes included.
func ParseBranches(text string) (string, error) {
	pattern := strings.TrimPrefix(strings.TrimSpace(text), "refs/heads/")
	if pattern == "" || strings.HasPrefix(pattern, "refs/") || strings.ContainsFunc(pattern, func(c rune) bool {
		return !unicode.IsPrint(c) || strings.ContainsRune(` ~^:?[\"“”‘’`, c)
	}) {
		return "", fmt.Errorf("%q is not a branch, or a pattern such as fix/*", text)
	}
	return pattern, nil
}

// Matches reports whether text fits a pattern in which * stands for any text.
func Matches(text, pattern string) bool {
	parts := strings.Split(pattern, "*")
	text, ok := strings.CutPrefix(text, parts[0])
	if !ok || len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, parts[len(parts)-1])
}

func parseRemoteBound(text string) (string, error) {
	if strings.Contains(text, "*") {
		return strings.TrimSpace(text), nil
	}
	return stored(ParseRemote)(text)
}
