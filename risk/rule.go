package risk

import (
	"slices"
	"strings"
	"sync"
)

// rule rates the calls that match it. Of a program's rules the first that
// matches decides, and a call that matches none is medium.
type rule struct {
	// programs lists names, separated by spaces. See [lookUp] for versions and suffixes.
	programs string
	// when is a pattern for [call.matches]. The empty one matches every call.
	when  string
	level Level
	why   string
	// instead and lasting become [Reason.Instead] and [Reason.Irreversible].
	instead string
	lasting bool
	// targets picks out the paths at stake.
	targets func(*call) []string
	// yes and no are commands that the rule must and must not rate. They are its tests.
	yes, no []string
}

func (r *rule) reason(c *call) Reason {
	reason := Reason{Level: r.level, Text: r.why, Instead: r.instead, Irreversible: r.lasting}
	if r.targets != nil {
		reason.Targets = c.known(r.targets(c))
	}
	return reason
}

// topics holds the rules in the order in which they are tried.
func topics() [][]rule {
	return [][]rule{
		databaseRules, fileRules, gitRules, diskRules, systemRules, networkRules,
		packageRules, containerRules, cloudRules, readingRules,
	}
}

// program is all that is known about one program.
type program struct {
	optionSyntax
	rules    []*rule
	wrappers []*wrapper
}

var programs = sync.OnceValue(func() map[string]*program {
	index := make(map[string]*program, 1024)
	each := func(names string, add func(*program)) {
		for name := range strings.FieldsSeq(names) {
			if index[name] == nil {
				index[name] = &program{}
			}
			add(index[name])
		}
	}
	for _, topic := range topics() {
		for i := range topic {
			each(topic[i].programs, func(p *program) { p.rules = append(p.rules, &topic[i]) })
		}
	}
	for i := range wrappers {
		each(wrappers[i].programs, func(p *program) { p.wrappers = append(p.wrappers, &wrappers[i]) })
	}
	for _, options := range optionSyntaxes {
		each(options.programs, func(p *program) { p.optionSyntax = options })
	}
	return index
})

// unlisted is the name under which rules apply to every program that has none of its own.
const unlisted = "?"

// lookUp finds a program whatever its case, its version
// (python3.12, prisma@latest) or its suffix (mkfs.ext4, iptables-nft).
func lookUp(name string) (string, *program) {
	base, _, _ := strings.Cut(strings.ToLower(name), "@")
	if p := programs()[base]; p != nil {
		return base, p
	}
	const families = "python|pypy|pip|ruby|perl|php|lua|sqlite|gcc|g++|clang|clang++|proxychains"
	if family := strings.TrimRight(base, "0123456789.-"); oneOf(families, family) {
		return family, programs()[family]
	}
	if i := strings.IndexAny(base, ".-"); i > 0 && oneOf("mkfs|fsck|mount|iptables|ip6tables|grub|grub2", base[:i]) {
		return base[:i], programs()[base[:i]]
	}
	return name, programs()[unlisted]
}

var asksForHelp = rule{level: Low, why: "only prints help or a version"}

// rule returns the rule that decides the call, or nil.
func (c *call) rule() *rule {
	if len(c.args) == 1 && c.program != programs()[unlisted] && oneOf("--help|--version", c.args[0].text) {
		return &asksForHelp
	}
	if i := slices.IndexFunc(c.program.rules, func(r *rule) bool { return c.matches(r.when) }); i >= 0 {
		return c.program.rules[i]
	}
	return nil
}

// matches reports whether the call fits a pattern. A pattern is a list of
// forms, separated by commas, of which one must fit. A form is a list of terms,
// separated by spaces, which must all hold. A term is a list of these choices,
// separated by |, and a leading ! negates it:
//
//	-f  --force  -delete   the flag is given: anywhere, in a cluster, or abbreviated
//	--prune=now            the flag is given with that value
//	reset                  the next operand is that word
//	~reset                 some operand is that word
//	$                      there is no next operand
//	@device                the named test of [call.is] holds
//
// In words and values, * stands for any text and ? alone for an unknown word.
func (c *call) matches(pattern string) bool {
	for form := range strings.SplitSeq(pattern, ",") {
		if c.fits(form) {
			return true
		}
	}
	return false
}

func (c *call) fits(form string) bool {
	next := c.operands
	for term := range strings.FieldsSeq(form) {
		term, negated := strings.CutPrefix(term, "!")
		holds := false
		for choice := range strings.SplitSeq(term, "|") {
			if holds = c.holds(choice, next, !negated); holds {
				break
			}
		}
		if holds == negated {
			return false
		}
		if !negated && len(next) > 0 && !strings.ContainsAny(term[:1], "-~$@") {
			next = next[1:]
		}
	}
	return true
}

func (c *call) holds(choice string, next []word, abbreviated bool) bool {
	switch choice[0] {
	case '$':
		return len(next) == 0
	case '?':
		return len(next) > 0 && !next[0].resolved()
	case '@':
		return c.is(choice[1:])
	case '~':
		return slices.ContainsFunc(c.operands, func(w word) bool { return wildcard(choice[1:], w.text) })
	case '-':
		name, value, valued := strings.Cut(choice, "=")
		return slices.ContainsFunc(c.flags, func(f flag) bool {
			named := f.name == name || len(name) > 2 && f.name[1:] == name ||
				abbreviated && len(f.name) > 2 && f.name[1] == '-' && strings.HasPrefix(name, f.name)
			if valued {
				return named && wildcard(value, strings.ToLower(f.value.text))
			}
			return named && f.value.text != "false" && f.value.text != "none"
		})
	}
	return len(next) > 0 && wildcard(choice, next[0].text)
}

// oneOf reports whether text matches one of the wildcards, which | separates.
func oneOf(choices, text string) bool {
	if choices == "" {
		return false
	}
	for choice := range strings.SplitSeq(choices, "|") {
		if wildcard(choice, text) {
			return true
		}
	}
	return false
}

// wildcard matches text against a pattern in which * stands for any text.
func wildcard(pattern, text string) bool {
	head, pattern, starred := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, head)
	if !ok || !starred {
		return ok && text == ""
	}
	for {
		piece, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, piece)
		}
		if _, text, ok = strings.Cut(text, piece); !ok {
			return false
		}
		pattern = rest
	}
}
