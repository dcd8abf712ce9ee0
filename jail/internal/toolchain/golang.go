package toolchain

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"
)

// golang carries over `go env -w`, and serves the host's module cache as a read-only proxy.
func (s *survey) golang() {
	saved := map[string]string{}
	eachAssignment(s.read(cmp.Or(s.host["GOENV"], s.configHome()+"/go/env")), func(_, name, value string) { saved[name] = value })
	s.passDefaults(saved)
	gopath, _, _ := strings.Cut(cmp.Or(s.host["GOPATH"], saved["GOPATH"], s.Home+"/go"), ":")
	cache := cmp.Or(s.host["GOMODCACHE"], saved["GOMODCACHE"], gopath+"/pkg/mod")
	s.host["GOMODCACHE"] = cache
	downloads, ok := s.open(cache + "/cache/download")
	if !ok {
		return
	}
	s.env["GOPROXY"] = fileProxy(downloads) + "," + cmp.Or(s.env["GOPROXY"], "https://proxy.golang.org,direct")
	s.tell("host_proxy", fileProxy(downloads))
	s.tell("mirror_proxy", fileProxy(s.Private+"/.cache/go-proxy/download"))

	// Go asks no proxy for private modules, and the jail has no login to fetch them with.
	for pattern := range strings.SplitSeq(cmp.Or(s.env["GONOPROXY"], s.env["GOPRIVATE"]), ",") {
		if pattern = escapeModule(strings.TrimSuffix(strings.TrimSuffix(pattern, "/*"), "/")); !filepath.IsLocal(pattern) || !strings.Contains(pattern, ".") {
			continue
		}
		for _, glob := range []string{pattern, pattern + "@*", "cache/download/" + pattern} {
			matches, _ := filepath.Glob(filepath.Join(cache, glob))
			for _, match := range matches {
				if path, ok := s.open(match); ok {
					s.link("go/pkg/mod"+strings.TrimPrefix(match, filepath.Clean(cache)), path)
				}
			}
		}
	}
}

// escapeModule spells a module's path as its cache does.
func escapeModule(path string) string {
	var escaped strings.Builder
	for _, r := range path {
		if unicode.IsUpper(r) {
			escaped.WriteByte('!')
		}
		escaped.WriteRune(unicode.ToLower(r))
	}
	return escaped.String()
}

// fileProxy spells a folder for GOPROXY. That list is split at commas, which a URL's own escaping leaves alone.
func fileProxy(dir string) string {
	return strings.ReplaceAll((&url.URL{Scheme: "file", Path: dir}).String(), ",", "%2C")
}
