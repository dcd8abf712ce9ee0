package approvals

import (
	"cmp"
	"fmt"
	"slices"

	"marex/risk"
)

// Key names a [List], as the configuration spells it.
type Key string

// The keys.
const (
	NetworkAllow Key = "networkAllow"
	Reveal       Key = "reveal"
	CommandAllow Key = "commandAllow"
	CommandDeny  Key = "commandDeny"
	Credentials  Key = "credentials"
	GitRemotes   Key = "gitRemotes"
	PushAllow    Key = "pushAllow"
)

// List is one kind of saved grant, other than a folder. Loading, saving, bounding, listing and
// revoking all go by its row in [Lists].
type List struct {
	Key Key
	// Title is the heading of its entries in a listing, and Noun what one of them stands for.
	Title, Noun string
	// Bound is the key of the administrator's policy that bounds it.
	Bound string
	// Restricts is set if its entries forbid. The administrator's then add to the user's.
	Restricts bool

	// meaning words an entry for a prompt.
	meaning string
	// everywhere finds the entries that hold in every workspace. It is nil if each workspace has only its own.
	everywhere func(*Saved) *[]string
	// parse returns the form that is stored, or why the text is not an entry.
	parse func(text string) (string, error)
	// parseBound is parse for the administrator's entries, if they have another form.
	parseBound func(text string) (string, error)
	// within reports whether an entry stays within a bound. Both are parsed.
	within func(entry, bound string) bool
	// vet, if set, returns why a parsed entry cannot be honoured here and now.
	vet func(g *Grants, entry string) error
}

// Lists holds the kinds of saved grant, in the order in which they are shown.
var Lists = []List{
	{
		Key: NetworkAllow, Title: "Hosts", Noun: "host", Bound: "allowedHosts", meaning: "%s",
		everywhere: func(s *Saved) *[]string { return &s.NetworkAllow },
		parse:      stored(ParseHost), within: covered(ParseHost),
	},
	{
		Key: Reveal, Title: "Hidden files that commands may read", Noun: "hidden file", Bound: "allowedReveal", meaning: "%s for reading",
		parse: parseReveal, parseBound: parseGlob, within: matchesGlob, vet: (*Grants).vetReveal,
	},
	{
		Key: Credentials, Title: "Credentials that commands may use", Noun: "credential", Bound: "allowedCredentials", meaning: "the use of %s",
		parse: ParseCredentialName, parseBound: parseCredentialBound, within: matchesCredential,
	},
	{
		Key: GitRemotes, Title: "Remotes that git may log in to", Noun: "remote", Bound: "allowedRemotes", meaning: "your login at %s",
		parse: stored(ParseRemote), parseBound: parseRemoteBound, within: Matches,
	},
	{
		Key: PushAllow, Title: "Branches that may be pushed", Noun: "branch", Bound: "allowedPushes", meaning: "creating or fast-forwarding %s",
		parse: ParseBranches, within: Matches,
	},
	{
		Key: CommandAllow, Title: "Commands that run unasked", Noun: "command", Bound: "allowedCommands", meaning: "`%s …`",
		everywhere: func(s *Saved) *[]string { return &s.CommandAllow },
		parse:      stored(risk.ParseAllow), within: covered(risk.ParseAllow),
	},
	{
		Key: CommandDeny, Title: "Commands that are blocked", Noun: "command", Bound: string(CommandDeny), Restricts: true, meaning: "never `%s …`",
		everywhere: func(s *Saved) *[]string { return &s.CommandDeny },
		parse:      stored(risk.ParseDeny),
	},
}

// FindList returns the row of [Lists] with that key.
func FindList(key Key) (List, bool) {
	if i := slices.IndexFunc(Lists, func(l List) bool { return l.Key == key }); i >= 0 {
		return Lists[i], true
	}
	return List{}, false
}

// Parse returns an entry in the form that is stored, or why the text is not an entry.
func (l List) Parse(text string) (string, error) { return l.parse(text) }

// Same reports whether two texts spell one entry.
func (l List) Same(x, y string) bool {
	parsedX, errX := l.parse(x)
	parsedY, errY := l.parse(y)
	return x == y || errX == nil && errY == nil && parsedX == parsedY
}

// Everywhere returns the entries of s that hold in every workspace, or nil if the list has no such entries.
func (l List) Everywhere(s *Saved) *[]string {
	if l.everywhere == nil {
		return nil
	}
	return l.everywhere(s)
}

func (l List) bound(text string) (string, error) {
	if l.parseBound != nil {
		return l.parseBound(text)
	}
	return l.parse(text)
}

// change replaces this workspace's entries, or those for every workspace.
func (l List) change(s *Saved, here bool, change func([]string) []string) {
	if !here {
		*l.everywhere(s) = change(*l.everywhere(s))
		return
	}
	if s.Here == nil {
		s.Here = Entries{}
	}
	s.Here[l.Key] = change(s.Here[l.Key])
}

func stored[T fmt.Stringer](parse func(string) (T, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		parsed, err := parse(text)
		return parsed.String(), err
	}
}

func covered[T interface{ Covers(T) bool }](parse func(string) (T, error)) func(entry, bound string) bool {
	return func(entry, bound string) bool {
		inner, innerErr := parse(entry)
		outer, outerErr := parse(bound)
		return cmp.Or(innerErr, outerErr) == nil && outer.Covers(inner)
	}
}

// parseAll returns those of the texts that parse.
func parseAll[T any](texts []string, parse func(string) (T, error)) (parsed []T) {
	for _, text := range texts {
		if one, err := parse(text); err == nil {
			parsed = append(parsed, one)
		}
	}
	return parsed
}

// Entries holds the entries of some [Lists].
type Entries map[Key][]string

// Clone returns a deep copy.
func (e Entries) Clone() Entries {
	if e == nil {
		return nil
	}
	clone := make(Entries, len(e))
	for key, entries := range e {
		clone[key] = slices.Clone(entries)
	}
	return clone
}
