package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail/shellquote"
)

const (
	// MCPServers is the setting, and the key of a workspace, that lists MCP servers.
	MCPServers = "mcpServers"
	// mcpAnswered is the key of a workspace that holds the fingerprints of the offers that have been answered.
	mcpAnswered = "mcpAnswered"
	// OffersFile is the file in which a workspace suggests servers.
	OffersFile = ".mcp.json"

	serverShape = `{"command": "npx", "args": ["-y", "some-server"], "workspace": "read"}`
)

// Access is how much of the workspace a server gets. The zero value is none.
type Access string

// The kinds of access.
const (
	NoAccess    Access = "none"
	ReadAccess  Access = "read"
	WriteAccess Access = "write"
)

// Server is an MCP server, and what it may reach. It has either a Command or a URL.
type Server struct {
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`

	Workspace      Access   `json:"workspace,omitempty"`
	ReadPaths      []string `json:"readPaths,omitempty"`
	NetworkAllow   []string `json:"networkAllow,omitempty"`
	Credentials    []string `json:"credentials,omitempty"`
	TimeoutSeconds float64  `json:"timeoutSeconds,omitempty"`
}

// Argv returns the command with its arguments, or nil for a remote server.
func (s Server) Argv() []string {
	if s.Command == "" {
		return nil
	}
	return append([]string{s.Command}, s.Args...)
}

// String returns the command line, or the URL without its query, which may hold a key.
func (s Server) String() string {
	address, _, _ := strings.Cut(s.URL, "?")
	return address + shellquote.Join(s.Argv()...)
}

// Allows says what the server may reach.
func (s Server) Allows() string {
	phrases := []string{map[Access]string{ReadAccess: "reads the workspace", WriteAccess: "reads and writes the workspace"}[s.Workspace]}
	phrases[0] = cmp.Or(phrases[0], "no workspace")
	add := func(label string, items []string) {
		if len(items) > 0 {
			phrases = append(phrases, label+" "+strings.Join(items, ", "))
		}
	}
	add("reads", s.ReadPaths)
	add("connects to", s.NetworkAllow)
	add("uses the credential", s.Credentials)
	add("is given", slices.Sorted(maps.Keys(s.Env)))
	if s.URL != "" {
		phrases[0] = "remote: gets only the arguments of its calls"
	} else if len(s.NetworkAllow)+len(s.Credentials) == 0 {
		phrases = append(phrases, "no network")
	}
	return strings.Join(phrases, "; ")
}

// Fingerprint changes when anything in the entry does.
func (s Server) Fingerprint() string {
	encoded, _ := json.Marshal(s) // strings and a number that came from JSON
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}

// Validate returns why the entry cannot be used.
func (s Server) Validate() error {
	switch {
	case (s.Command == "") == (s.URL == ""):
		return errors.New("needs either command or url")
	case s.URL == "" && len(s.Headers) > 0:
		return errors.New("headers goes with url; a command takes env")
	case s.URL == "":
	case len(s.Args)+len(s.Env)+len(s.ReadPaths) > 0 || cmp.Or(s.Workspace, NoAccess) != NoAccess:
		return errors.New("args, env, workspace and readPaths go with command, not with url")
	default:
		if err := webURL(s.URL); err != nil {
			return fmt.Errorf("url %w", err)
		}
	}
	for _, host := range s.NetworkAllow {
		if _, err := approvals.ParseHost(host); err != nil {
			return fmt.Errorf("networkAllow: %w", err)
		}
	}
	return nil
}

// servers shows only the names, since an entry may hold a secret.
func servers(target *map[string]Server) field {
	return field{
		decode: func(value json.RawMessage) error {
			if *target = nil; string(value) == "null" {
				return nil
			}
			*target = map[string]Server{}
			return eachMember(value, `must look like {"name": `+serverShape+`}`, func(_ *document, m member) (err error) {
				if (*target)[m.name], err = decodeServer(m, false); err != nil {
					return fmt.Errorf("for %s: %w", m.name, err)
				}
				return nil
			})
		},
		encode: verbatim,
		show:   func() string { return strings.Join(slices.Sorted(maps.Keys(*target)), ", ") },
	}
}

// decodeServer passes over keys that it does not know if the entry is from a file that other agents read too.
func decodeServer(entry member, shared bool) (s Server, err error) {
	var transport string
	fields := map[string]func(json.RawMessage) error{
		"type":    choice(&transport, "stdio", "http", "streamable-http").decode,
		"command": text(&s.Command, anyText).decode,
		"args": func(value json.RawMessage) error { // not a list, whose entries are trimmed
			if json.Unmarshal(value, &s.Args) != nil {
				return errors.New(`must be a list of strings, such as ["-y", "some-server"]`)
			}
			return nil
		},
		"env":            textMap(&s.Env, variableName),
		"url":            text(&s.URL, anyText).decode,
		"headers":        textMap(&s.Headers, headerName),
		"workspace":      choice((*string)(&s.Workspace), string(NoAccess), string(ReadAccess), string(WriteAccess)).decode,
		"readPaths":      list(&s.ReadPaths, anyText).decode,
		NetworkAllow:     list(&s.NetworkAllow, anyText).decode,
		"credentials":    list(&s.Credentials, anyText).decode,
		"timeoutSeconds": number(&s.TimeoutSeconds, day).decode,
	}
	if strings.TrimSpace(entry.name) == "" {
		return s, errors.New("needs a name")
	}
	err = eachMember(entry.value, "must look like "+serverShape, func(_ *document, m member) error {
		decode, known := fields[m.name]
		if !known && shared {
			return nil
		} else if !known {
			return fmt.Errorf("%q is not one of %s", m.name, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if err := decode(m.value); err != nil {
			return fmt.Errorf("%s %w", m.name, err)
		}
		return nil
	})
	return s, cmp.Or(err, s.Validate())
}

func textMap(target *map[string]string, checkName func(string) error) func(json.RawMessage) error {
	return func(value json.RawMessage) (err error) {
		if json.Unmarshal(value, target) != nil {
			return errors.New(`must look like {"NAME": "value"}, with every value in quotes`)
		}
		for name := range *target {
			err = cmp.Or(err, checkName(name))
		}
		return err
	}
}

// PermitsServer returns an error if the administrator does not let the server be used.
func (p Policy) PermitsServer(s Server) error {
	if p.Servers == nil || slices.ContainsFunc(p.Servers, s.startsWith) {
		return nil
	}
	return fmt.Errorf("%s is not in allowedServers: %w", s, approvals.ErrBounds)
}

// startsWith compares whole words of a command, and the scheme, host and whole segments of a URL.
func (s Server) startsWith(bound string) bool {
	if s.URL == "" {
		words, argv := strings.Fields(bound), s.Argv()
		return len(words) > 0 && len(words) <= len(argv) && slices.Equal(words, argv[:len(words)])
	}
	own, ownErr := url.Parse(s.URL)
	outer, outerErr := url.Parse(bound)
	return cmp.Or(ownErr, outerErr) == nil && own.Scheme == outer.Scheme && strings.EqualFold(own.Host, outer.Host) &&
		approvals.Within(filepath.Clean("/"+own.Path), filepath.Clean("/"+outer.Path))
}

// SavedServer is a server in the user's config.
type SavedServer struct {
	Server
	Name string
	// Folder is the workspace that it is for, or "" for all.
	Folder string
}

// current returns the settings with the servers that the file has now, so that one which is revoked is gone at once.
func (c *Config) current() (Settings, error) {
	now, err := c.File.read()
	if c.Overridden(MCPServers) != "" {
		now.settings.MCPServers = c.MCPServers
	}
	if c.Overridden(Workspaces) != "" {
		now.settings.Workspaces = c.Workspaces
	}
	return now.settings, err
}

// SavedServers lists the servers for all workspaces, and then those of each.
func (c *Config) SavedServers() (all []SavedServer, err error) {
	settings, err := c.current()
	add := func(folder string, servers map[string]Server) {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			all = append(all, SavedServer{servers[name], name, folder})
		}
	}
	add("", settings.MCPServers)
	for _, key := range slices.Sorted(maps.Keys(settings.Workspaces)) {
		add(folderOf(key, c.Home()), settings.Workspaces[key].Servers)
	}
	return all, err
}

// ServersFor returns the servers of the workspace with that real path. Its own replace others of the same name.
func (c *Config) ServersFor(workspace string) (map[string]Server, error) {
	all, err := c.SavedServers()
	found := map[string]Server{}
	for _, saved := range all {
		if saved.Folder == "" || saved.Folder == workspace {
			found[saved.Name] = saved.Server
		}
	}
	return found, err
}

// RevokeServer removes a server from the file. If the workspace offers it, it is offered again.
func (c *Config) RevokeServer(saved SavedServer) error {
	return c.File.Update(func(draft *Draft) error {
		if saved.Folder == "" {
			draft.document.unset(MCPServers, saved.Name)
		}
		for _, key := range keysFor(draft.Saved.Workspaces, saved.Folder, c.Home()) {
			draft.document.unset(Workspaces, key, MCPServers, saved.Name)
			draft.document.unset(Workspaces, key, mcpAnswered, saved.Name)
		}
		return nil
	})
}

// Offer is a server that a workspace suggests. It grants nothing.
type Offer struct {
	Server
	Name string
	// Changed is set if the user has answered another offer of this name, or has a server of this name.
	Changed bool
}

// Offers returns the servers in the workspace's [OffersFile] that the user has not answered in their present
// form, and why any others cannot be offered.
func (c *Config) Offers(workspace string) (offers []Offer, problems []error) {
	path := filepath.Join(workspace, OffersFile)
	// A link could lead to one of the user's own files, whose text a message would then quote.
	if info, err := os.Lstat(path); err != nil {
		return nil, nil
	} else if !info.Mode().IsRegular() {
		return nil, []error{fmt.Errorf("%s is not a regular file", path)}
	}
	content, _, err := readText(path)
	settings, settingsErr := c.current()
	have, _ := c.ServersFor(workspace) // which can fail only as current has
	if err = cmp.Or(err, settingsErr); err != nil {
		return nil, []error{err}
	}
	answered := map[string]string{}
	for _, key := range keysFor(settings.Workspaces, workspace, c.Home()) {
		maps.Copy(answered, settings.Workspaces[key].answered)
	}
	all, problems := parseOffers(path, content)
	for _, offer := range all {
		own, exists := have[offer.Name]
		if mark := offer.Fingerprint(); answered[offer.Name] == mark || exists && own.Fingerprint() == mark {
			continue
		}
		if err := c.Sources.Policy.PermitsServer(offer.Server); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", OffersFile, err))
			continue
		}
		offer.Changed = exists || answered[offer.Name] != ""
		offers = append(offers, offer)
	}
	return offers, problems
}

func parseOffers(path string, content []byte) (offers []Offer, problems []error) {
	d, err := parseDocument(path, content)
	if err != nil {
		return nil, []error{err}
	}
	for _, top := range d.members {
		if top.name != MCPServers {
			continue
		}
		err := eachMember(top.value, `must look like {"name": `+serverShape+`}`, func(_ *document, m member) error {
			if server, err := decodeServer(m, true); err != nil {
				problems = append(problems, d.mistake(top.line+m.line-1+linesInto(err), "%s: %v", m.name, err))
			} else {
				offers = append(offers, Offer{Server: server, Name: m.name})
			}
			return nil
		})
		if err != nil {
			problems = append(problems, d.mistake(top.line, "%s %v", MCPServers, err))
		}
	}
	return offers, problems
}

// Answer saves that an offer has been answered. granted, unless it is nil, becomes a server of the workspace.
func (c *Config) Answer(workspace string, offer Offer, granted *Server) error {
	return c.File.Update(func(draft *Draft) error {
		keys := keysFor(draft.Saved.Workspaces, workspace, c.Home())
		key := append(keys, workspace)[0]
		for _, other := range keys {
			draft.document.unset(Workspaces, other, mcpAnswered, offer.Name)
			if granted != nil {
				draft.document.unset(Workspaces, other, MCPServers, offer.Name)
			}
		}
		err := draft.document.set(marshal(offer.Fingerprint()), Workspaces, key, mcpAnswered, offer.Name)
		if granted == nil || err != nil {
			return err
		}
		return draft.document.set(marshal(*granted), Workspaces, key, MCPServers, offer.Name)
	})
}
