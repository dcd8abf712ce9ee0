// Package dashboard shows a workspace's sessions, usage and audit log in a browser.
//
// Pages are rendered on the server, hold no script and load nothing, so their content
// security policy can forbid everything but their own style sheet.
package dashboard

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"time"

	"marex/internal/plain"
	"marex/internal/records/audit"
	"marex/internal/records/store"
	"marex/internal/records/summary"
	"marex/internal/records/usage"
)

var (
	//go:embed assets/*.html
	pageFiles embed.FS
	//go:embed assets/style.css
	styleSheet string
)

// Server is a running dashboard.
type Server struct {
	// URL opens the dashboard. It holds the token, without which every request is refused.
	URL string

	store  *store.Store
	token  string
	policy string
	pages  *template.Template
	http   *http.Server
}

// Start serves the dashboard on a free port of 127.0.0.1 until it is closed.
func Start(records *store.Store) (*Server, error) {
	pages, err := template.New("").Funcs(template.FuncMap{
		"count":    usage.Count,
		"duration": audit.Duration,
		"plural":   summary.Plural,
		"damage":   summary.Damage,
		"tone":     outcomeTone,
		"line":     func(text string) string { return plain.Line(audit.Clip(text, 400)) },
		"text":     func(text string) string { return plain.Text(audit.Clip(text, 8<<10)) },
		"style":    func() template.CSS { return template.CSS(styleSheet) },
	}).ParseFS(pageFiles, "assets/*.html")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the dashboard: %w", err)
	}
	styleHash := sha256.Sum256([]byte(styleSheet))
	s := &Server{
		store: records,
		token: rand.Text(),
		pages: pages,
		policy: "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
			"'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	}
	s.URL = "http://" + listener.Addr().String() + "/?token=" + s.token
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(io.Discard, "", 0), // The terminal may belong to the UI.
	}
	go func() { _ = s.http.Serve(listener) }() // It returns when the server is closed.
	return s, nil
}

// Close stops the server and drops its connections.
func (s *Server) Close() error { return s.http.Close() }

// badRequest is an error in a request's query.
type badRequest struct{ error }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", s.policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	query := r.URL.Query()
	switch {
	case !isLoopbackName(r.Host):
		http.Error(w, "The dashboard answers only to 127.0.0.1 and localhost.", http.StatusForbidden)
	case subtle.ConstantTimeCompare([]byte(query.Get("token")), []byte(s.token)) != 1:
		http.Error(w, "Open the whole URL that marex printed, with its token.", http.StatusForbidden)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "The dashboard is read-only.", http.StatusMethodNotAllowed)
	case r.URL.Path == "/":
		render(s, w, "overview.html", query, s.overview)
	case r.URL.Path == "/sessions":
		render(s, w, "sessions.html", query, s.sessionsPage)
	case r.URL.Path == "/session":
		render(s, w, "session.html", query, s.sessionPage)
	case r.URL.Path == "/audit":
		render(s, w, "audit.html", query, s.auditPage)
	default:
		http.NotFound(w, r)
	}
}

// isLoopbackName refuses a site that has pointed its own name at 127.0.0.1.
// Any port will do, since an SSH tunnel may have another.
func isLoopbackName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return name == "127.0.0.1" || name == "localhost"
}

func render[Page any](s *Server, w http.ResponseWriter, name string, query url.Values, load func(url.Values) (Page, error)) {
	var html bytes.Buffer
	page, err := load(query)
	if err == nil {
		err = s.pages.ExecuteTemplate(&html, name, page)
	}
	switch {
	case errors.As(err, new(badRequest)):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, summary.ErrNoSession):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = html.WriteTo(w) // The browser may have gone.
	}
}

// frame is what every page has.
type frame struct{ Title, Token, Workspace string }

func (s *Server) frame(title string) frame { return frame{title, s.token, s.store.Workspace()} }
