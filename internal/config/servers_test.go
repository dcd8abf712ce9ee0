package config

import (
	"strings"
	"testing"
)

func TestBadServersAreExplained(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "x", "workspace": "WRITE", "type": "stdio"}`: "",
		`{}`:                                       "either command or url",
		`{"command": "x", "workspace": "all"}`:     "none, read or write",
		`{"command": "x", "readpaths": []}`:        `"readpaths" is not one of`,
		`{"command": "x", "env": {"PORT": 80}}`:    "in quotes",
		`{"command": "x", "env": {"A=B": "c"}}`:    "must name an environment variable",
		`{"url": "https://a.test", "args": [""]}`:  "go with command",
		`{"url": "file:///etc"}`:                   "http://",
		`{"url": "https://a.test", "type": "sse"}`: "stdio, http or streamable-http",
	} {
		_, err := File("f").parse([]byte(`{"mcpServers": {"a": ` + entry + `}}`))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestAllowedServers(t *testing.T) {
	policy := Policy{Servers: []string{"npx -y docs", "https://a.test/mcp", ""}}
	for server, want := range map[*Server]bool{
		{Command: "npx", Args: []string{"-y", "docs", "--more"}}: true,
		{Command: "npx", Args: []string{"-y", "docs-evil"}}:      false,
		{Command: "npx"}:                     false,
		{URL: "https://A.test/mcp/v1?key=x"}: true,
		{URL: "https://a.test/mcp2"}:         false,
		{URL: "https://a.test/mcp/../other"}: false,
		{URL: "https://a.test.b.test/mcp"}:   false,
		{URL: "http://a.test/mcp"}:           false,
	} {
		if err := policy.PermitsServer(*server); (err == nil) != want {
			t.Errorf("%s: %v", server, err)
		}
		if (Policy{}).PermitsServer(*server) != nil || (Policy{Servers: []string{}}).PermitsServer(*server) == nil {
			t.Errorf("%s: no list must allow it, and an empty one must not", server)
		}
	}
}

// FuzzOffers checks that what is saved for an offer loads again as what was shown.
func FuzzOffers(f *testing.F) {
	f.Add("{\"mcpServers\": {\r\n// ours\r\n\"a\": {\"command\": \"x\", \"args\": [\" <b> \"], \"disabled\": false}, \"b\": 1,}}")
	f.Fuzz(func(t *testing.T, content string) {
		offers, _ := parseOffers(OffersFile, []byte(content))
		for _, offer := range offers {
			saved, err := decodeServer(member{name: offer.Name, value: marshal(offer.Server)}, false)
			if err != nil || saved.Fingerprint() != offer.Fingerprint() {
				t.Errorf("%+v was saved as %+v: %v", offer, saved, err)
			}
		}
	})
}
