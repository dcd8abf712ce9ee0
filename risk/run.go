package risk

import (
	"slices"
	"strings"
)

// launch is how a program comes to be run.
type launch struct {
	in stream
	// bulk is set under xargs, find and the like, which add any number of arguments.
	bulk bool
	// script is set when an interpreter runs the first word, which then names a file or module.
	script bool
}

// invocation is a program with its arguments.
type invocation struct {
	words []word
	launch
}

const (
	unresolved     = "runs a command that cannot be worked out from the text"
	unknownProgram = "runs a program that may change the workspace"
)

// run rates one program with its arguments, and returns what it prints.
func (a *analysis) run(words []word, how launch) stream {
	out := stream{origin: computed}
	// Every command of a block may be handed the same long input.
	if len(words) == 0 || !a.spend(len(how.in.text)) {
		return out
	}
	a.invocations = append(a.invocations, invocation{words, how})
	first := words[0]
	slash := strings.LastIndexByte(first.text, '/')
	folder, name := first.text[:slash+1], first.text[slash+1:]
	switch {
	case first.fetched && !strings.HasPrefix(folder, "/"):
		a.code(first, how.in)
		return out
	case how.script && !first.resolved():
		return out
	case first.setting != nil && first.text == unknown && how.in.origin != downloaded && !join(words).fetched:
		a.runSetting(words, how)
		return out
	case strings.Contains(name, unknown), name != "[" && strings.ContainsAny(name, "*?[{"):
		a.noteOpaque(High, unresolved)
		return out
	case name == a.function && a.forked:
		a.note(Dangerous, "starts copies of itself without end")
		return out
	}

	c := newCall(name, words[1:], a.location, how)
	c.local = how.script || !oneOf("|/bin/|/sbin/|/usr/bin/|/usr/sbin/|/usr/local/bin/", folder)
	switch r := c.rule(); {
	case r != nil && (r.level > Low || !c.local && name == strings.ToLower(name)):
		a.report(r.reason(c))
	case !a.functions[first.text] && !how.script:
		a.note(Medium, unknownProgram)
	}
	a.unwrap(c)
	return a.follow(c)
}

// runInner rates a program that another one starts.
func (a *analysis) runInner(words []word, how launch) {
	const costPerWord = 4
	if a.spend(costPerWord*len(words)) && a.enter() {
		a.run(words, how)
		a.leave()
	}
}

// follow tracks what a program does to the shell, runs in turn, or prints.
func (a *analysis) follow(c *call) stream {
	switch c.name {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh":
		a.shell(c)
	case "source", ".":
		a.scriptFile(c)
	case "python", "pypy", "perl", "ruby", "node", "php", "lua", "pwsh", "deno", "bun":
		a.interpreter(c)
	case "eval":
		code := join(c.args)
		if !code.resolved() {
			a.noteOpaque(High, unresolved)
		}
		a.code(code, c.in)
	case "trap":
		if len(c.operands) > 1 && c.operands[0].text != "-" {
			a.later(c.operands[0])
		}
	case "alias":
		for _, definition := range c.operands {
			_, definition.text, _ = strings.Cut(definition.text, "=")
			a.later(definition)
		}
	case "find":
		a.actions(c, "-exec|-execdir|-ok|-okdir")
	case "fd", "fdfind":
		a.actions(c, "-x|-X|--exec|--exec-batch")
	case "git":
		a.gitAliases(c)
	case "cd", "pushd", "popd":
		if len(c.operands) == 1 && c.operands[0].text != "-" {
			a.dir = a.resolve(c.operands[0].text)
		} else {
			a.dir = unknown
		}
	case "read", "mapfile", "readarray", "unset", "getopts":
		for _, variable := range c.operands {
			a.set(variable.text, word{text: unknown})
		}
	case "curl", "wget", "fetch", "http", "https", "xh", "nc", "ncat", "netcat", "socat", "aria2c", "lynx":
		a.downloads++
	case "echo", "printf":
		printed := join(c.operands)
		if c.name == "printf" || c.has("-e") {
			printed.text = strings.ReplaceAll(decodeEscapes(printed.text), "%s", "")
		}
		return printed.stream()
	case "cat":
		if len(c.operands) == 0 && c.in.origin != inherited {
			return c.in
		}
	}
	return stream{origin: computed}
}

// code rates a word that a shell will run.
func (a *analysis) code(w word, in stream) {
	switch {
	case w.fetched:
		a.noteOpaque(Dangerous, "runs code straight from the network")
	case w.text == unknown:
		a.noteOpaque(High, unresolved)
	default:
		a.script(strings.ReplaceAll(w.text, unknown, unknownInSource), in)
	}
}

// later rates code that runs at some other time, in a folder that is not known.
func (a *analysis) later(code word) {
	outer := a.location
	a.dir = unknown
	a.code(code, stream{})
	a.location = outer
}

func (a *analysis) shell(c *call) {
	outer := a.location
	switch {
	case c.has("-c") && len(c.operands) > 0:
		a.code(c.operands[0], c.in)
	case c.has("-c"):
		a.noteOpaque(High, unresolved)
	case c.has("-n"):
	case c.has("-s"), len(c.operands) == 0:
		a.piped(c.in)
	default:
		a.scriptFile(c)
	}
	a.location = outer
}

// scriptFile rates a shell's script operand, where that is not really a file. A file is only listed.
func (a *analysis) scriptFile(c *call) {
	switch {
	case len(c.operands) == 0:
	case c.operands[0].pipe:
		a.piped(c.operands[0].stream())
	case isStdin(c.operands[0].text):
		a.piped(c.in)
	default:
		a.invocations = append(a.invocations, invocation{c.operands, launch{script: true}})
	}
}

// piped rates shell code that arrives on a stream.
func (a *analysis) piped(in stream) {
	switch in.origin {
	case inherited:
	case computed:
		a.noteOpaque(High, "feeds a shell with commands that cannot be seen")
	default:
		a.code(word{text: in.text, fetched: in.origin == downloaded}, stream{})
	}
}

// interpreter catches a program in another language that comes from the network.
func (a *analysis) interpreter(c *call) {
	program := word{fetched: c.in.origin == downloaded && !c.has("-m")}
	if inline, ok := c.value("-c|-e|-r|--eval"); ok {
		program = inline
	} else if len(c.operands) > 0 && !isStdin(c.operands[0].text) {
		program = c.operands[0]
	}
	// A value that was fetched and set into a longer program is data.
	if program.fetched && strings.Trim(program.text, unknown) == "" {
		a.code(program, stream{})
	}
}

// actions rates the commands that find and fd run on what they find.
func (a *analysis) actions(c *call, flags string) {
	for args := c.args; len(args) > 0; args = args[1:] {
		if !oneOf(flags, args[0].text) {
			continue
		}
		command := args[1:]
		if end := slices.IndexFunc(command, func(w word) bool { return w.text == ";" || w.text == "+" }); end >= 0 {
			command = command[:end]
		}
		a.runInner(fillIn(command, "{}"), launch{bulk: true})
		args = args[len(command):]
	}
}

// fillIn marks a placeholder, such as find's {}, as unknown text.
func fillIn(words []word, placeholder string) []word {
	filled := slices.Clone(words)
	for i := range filled {
		filled[i].text = strings.ReplaceAll(filled[i].text, placeholder, unknown)
	}
	return filled
}

// gitAliases rates the commands in `git -c alias.x=…`.
func (a *analysis) gitAliases(c *call) {
	for _, f := range c.flags {
		if key, command, _ := strings.Cut(f.value.text, "="); f.name == "-c" && strings.HasPrefix(key, "alias.") {
			if shell, ok := strings.CutPrefix(command, "!"); ok {
				a.later(word{text: shell})
			} else {
				a.later(word{text: "git " + command})
			}
		}
	}
}
