package risk

import (
	"path"
	"slices"
	"strings"
)

// Denied holds a command against the patterns, from [ParseDeny], and returns the one that decides.
//
// It gives [Block] if a pattern's program runs anywhere in the command, by any path and under any
// wrapper, with the pattern's operands in order and its flags in any order. It gives [Prompt] if the
// text does not tell, as in `terraform "$verb"` or `eval "$x"`, and otherwise [Allow].
func Denied(command string, patterns []Pattern) (Decision, Pattern) {
	if len(patterns) == 0 {
		return Allow, Pattern{}
	}
	a := analyse(command)
	decision, decider := Allow, Pattern{}
	if a.opaque || a.assessment().Refused {
		decision, decider = Prompt, patterns[0]
	}
	for _, pattern := range patterns {
		denied := pattern.denial()
		for _, started := range a.invocations {
			if found := denied.decide(started); found < decision {
				decision, decider = found, pattern
			}
			if decision == Block {
				return decision, decider
			}
		}
	}
	return decision, decider
}

// denial is a pattern of commandDeny, with its arguments sorted as those of a call are.
type denial struct {
	program  string
	flags    []flag
	operands []string
}

func (p Pattern) denial() denial {
	var args []word
	for _, text := range p.words[1:] {
		// "terraform *" and "terraform apply:*" are how other tools say "with any arguments".
		if text = strings.TrimSuffix(text, ":*"); text != "*" {
			args = append(args, word{text: text})
		}
	}
	c := newCall(path.Base(p.words[0]), args, location{dir: "."}, launch{})
	d := denial{program: programName(p.words[0]), flags: c.flags}
	for _, operand := range c.operands {
		d.operands = append(d.operands, path.Clean(operand.text))
	}
	return d
}

// programName is the same for /usr/bin/python3.12, Python and python@3.
func programName(text string) string {
	name, _ := lookUp(path.Base(text))
	name, _, _ = strings.Cut(strings.ToLower(name), "@")
	return name
}

func (d denial) decide(started invocation) Decision {
	first, args := started.words[0], started.words[1:]
	if started.bulk {
		args = append(slices.Clip(args), word{text: unknown, splits: true})
	}
	switch name := programName(first.text); {
	case wildcard(d.program, name):
		return d.decideArguments(args)
	case first.varies || strings.Contains(name, unknown):
		// In `"$TF" apply`, the arguments give the program away.
		if len(d.operands) > 0 && d.decideArguments(args) == Block {
			return Prompt
		}
	case name == "alias", name == "hash" && len(args) > 0:
		return Prompt // Either can give the program another name.
	}
	// A program that is not known may be a wrapper, and so may any program before a "--".
	_, known := lookUp(path.Base(first.text))
	mayWrap := known == programs()[unlisted]
	for i, arg := range args {
		if mayWrap && wildcard(d.program, programName(arg.text)) {
			return max(d.decideArguments(args[i+1:]), Prompt)
		}
		mayWrap = known == programs()[unlisted] || arg.text == "--" && !oneOf(companions, first.text)
	}
	return Allow
}

func (d denial) decideArguments(args []word) Decision {
	c := newCall(d.program, args, location{dir: "."}, launch{})
	flags := Block
	if !d.hasFlags(c) {
		flags = Allow
		if slices.ContainsFunc(args, func(arg word) bool { return arg.unclear() && strings.ContainsAny(arg.text[:1], unknown+"-{") }) {
			flags = Prompt
		}
	}
	return max(flags, d.decideOperands(c))
}

// hasFlags takes -rf, -fr and -r -f for the same, and likewise --force and --forc.
func (d denial) hasFlags(c *call) bool {
	has := func(wanted flag) bool {
		choice := wanted.name
		if wanted.value.text != "" {
			choice += "=" + strings.ToLower(wanted.value.text)
		}
		if c.holds(choice, nil, true) || slices.ContainsFunc(c.flags, func(f flag) bool { return strings.HasSuffix(choice, "*") && wildcard(choice, f.name) }) {
			return true
		}
		// The value may be the next argument, where the flag is not known to take one.
		return c.has(wanted.name) && slices.ContainsFunc(c.args, func(arg word) bool { return arg.text == wanted.value.text })
	}
	return all(d.flags, func(wanted flag) bool {
		// The letters of a cluster follow it in the list, and stand for it.
		isCluster := len(wanted.name) > 2 && wanted.name[1] != '-' && slices.ContainsFunc(d.flags, func(f flag) bool { return f.name == wanted.name[:2] })
		return isCluster || has(wanted) || len(wanted.name) == 2 && slices.ContainsFunc(d.flags, func(whole flag) bool {
			return len(whole.name) > 2 && whole.name[1] != '-' && strings.Contains(whole.name, wanted.name[1:]) && has(whole)
		})
	})
}

// decideOperands looks for the pattern's operands in order. Others may come between them.
func (d denial) decideOperands(c *call) Decision {
	wanted, decision := d.operands, Allow
	// Each flag may have taken one of the operands for its value.
	values := len(c.flags)
	for i, operand := range c.operands {
		if len(wanted) == 0 {
			break
		}
		// The subcommand comes first, so `npm install "$x"` cannot be `npm publish`.
		inPlace := len(wanted) < len(d.operands) || i <= values && !c.isSubcommandBefore(i)
		switch {
		case wildcard(wanted[0], path.Clean(operand.text)) && (inPlace || c.name != "git"): // `git stash push` is not `git push`.
			wanted = wanted[1:]
		case inPlace && operand.unclear():
			decision = Prompt
		}
	}
	if len(wanted) == 0 {
		return Block
	}
	return decision
}

// isSubcommandBefore reports whether the call starts with an operand other than the one at index i.
func (c *call) isSubcommandBefore(i int) bool {
	return i > 0 && !isFlag(c.args[0].text) && !c.args[0].unclear()
}

// unclear reports whether the shell may make other text of the word than the analysis has.
func (w word) unclear() bool {
	return w.text != "" && (w.varies || strings.ContainsAny(w.text, unknown+"*?[{"))
}
