package risk

import (
	"slices"
	"strings"
)

// call is a program with its arguments sorted into flags and operands.
type call struct {
	location
	launch
	name    string
	program *program
	// local is set for a program from the project or some odd folder, which may only share a known name.
	local    bool
	args     []word
	flags    []flag
	operands []word
}

// flag is an option as it was spelled. A cluster such as -rf gives -rf, -r and -f.
type flag struct {
	name  string
	value word
}

func newCall(name string, args []word, where location, how launch) *call {
	c := &call{location: where, launch: how, args: args}
	c.name, c.program = lookUp(name)
	for len(args) > 0 {
		switch text := args[0].text; {
		case text == "--":
			c.flags = append(c.flags, flag{name: text})
			c.operands = append(c.operands, args[1:]...)
			args = nil
		case isFlag(text):
			c.flags, args = readFlag(c.flags, args, c.program.valued)
		case c.program.optionsFirst:
			c.operands, args = args, nil
		default:
			c.operands, args = append(c.operands, args[0]), args[1:]
		}
	}
	if folder, ok := c.value("-C"); ok && c.name == "git" {
		c.dir = c.resolve(folder.text)
	}
	return c
}

func isFlag(text string) bool { return len(text) > 1 && text[0] == '-' }

// readFlag appends the flags in the first argument, and returns the arguments
// that remain. valued lists the flags that take a value.
func readFlag(flags []flag, args []word, valued string) ([]flag, []word) {
	arg, args := args[0], args[1:]
	take := func(name, attached string, hasValue bool) {
		value := arg
		value.text = attached
		if !hasValue && len(args) > 0 {
			value, args = args[0], args[1:]
		}
		flags = append(flags, flag{name, value})
	}
	name, attached, hasValue := strings.Cut(arg.text, "=")
	whole := oneOf(valued, name)
	take(name, attached, hasValue || !whole)
	if whole || name == "-" || name[1] == '-' || len(name) == 2 {
		return flags, args
	}
	var seen [128]bool
	for i := 1; i < len(name); i++ {
		if name[i] >= 128 || seen[name[i]] {
			continue
		}
		seen[name[i]] = true
		short := "-" + name[i:i+1]
		if oneOf(valued, short) {
			take(short, arg.text[i+1:], i+1 < len(arg.text))
			break
		}
		flags = append(flags, flag{name: short})
	}
	return flags, args
}

// has reports whether one of the flags, separated by |, is given in full.
func (c *call) has(names string) bool {
	_, ok := c.value(names)
	return ok
}

// value returns the value of the first of the flags that is given.
func (c *call) value(names string) (word, bool) { return flagValue(c.flags, names) }

func flagValue(flags []flag, names string) (word, bool) {
	if i := slices.IndexFunc(flags, func(f flag) bool { return oneOf(names, f.name) }); i >= 0 {
		return flags[i].value, true
	}
	return word{}, false
}

// anyPath reports whether the test holds for an operand, taken as a path.
func (c *call) anyPath(test func(path string) bool) bool {
	return slices.ContainsFunc(c.operands, func(w word) bool { return test(c.resolve(w.text)) })
}

// optionSyntax tells how to sort some programs' arguments. It lists only flags
// whose value could be mistaken for a subcommand, a path or another flag.
type optionSyntax struct {
	programs string
	valued   string
	// optionsFirst is set when the first operand ends the options.
	optionsFirst bool
}

var optionSyntaxes = []optionSyntax{
	{programs: "sh bash dash ash zsh ksh mksh fish csh tcsh", valued: "-o|-O|--rcfile|--init-file", optionsFirst: true},
	{programs: "python pypy", valued: "-c|-W|-X", optionsFirst: true},
	{programs: "perl ruby", valued: "-e|-E|-I|-M", optionsFirst: true},
	{programs: "node php lua pwsh", valued: "-e|-r|-c|-d|--eval|--require|--import", optionsFirst: true},
	{programs: "echo printf command", optionsFirst: true},
	{programs: "git", valued: "-C|-c|--git-dir|--work-tree|--namespace|--message|--grep|--author|--format|--sort|--source|--exclude|-e|-S|-G"},
	{programs: "sed", valued: "-e|-f|-l|--expression|--file"},
	{programs: "awk gawk mawk nawk", valued: "-F|-v|-f|-i|--file|--include"},
	{programs: "sort", valued: "-o|-k|-t|-S|-T|--output"},
	{programs: "uniq", valued: "-f|-s|-w"},
	{programs: "xxd", valued: "-l|-s|-c|-g|-o|-n"},
	{programs: "date", valued: "-d|-r|-f|-I|--date"},
	{programs: "tar", valued: "-f|-C|--file|--directory"},
	{programs: "cp mv ln install", valued: "-t|-m|-o|-g|-S|--target-directory"},
	{programs: "truncate", valued: "-s|-r|--size"},
	{programs: "shred", valued: "-n|-s"},
	{programs: "kill", valued: "-s|-n"},
	{programs: "crontab", valued: "-u"},
	{programs: "ip", valued: "-n|-netns|-f|-family"},
	{programs: "curl", valued: "-X|-H|-d|-o|-u|-A|-F|-T|--request|--header|--data|--output"},
	{programs: "wget", valued: "-O|-P|--method"},
	{programs: "rsync scp", valued: "-e|-i|--exclude|--include"},
	{programs: "apt apt-get aptitude dnf yum zypper", valued: "-o|-t|-c"},
	{programs: "npm pnpm yarn bun", valued: "-C|-w|--prefix|--workspace|--filter|--cwd|--dir|--registry|--location"},
	{programs: "make just task", valued: "-C|-f"},
	{programs: "go", valued: "-C"},
	{programs: "gh glab", valued: "-R|-X|-t|-b|-q|--repo|--method|--title|--body|--search|--label|--json|--jq"},
	{programs: engines, valued: "-H|-c|-l|-p|--host|--context|--config|--log-level|--file|--project-name|--profile|--env-file|--namespace"},
	{programs: "kubectl k oc helm", valued: "-n|-l|-o|-c|--namespace|--context|--kube-context|--kubeconfig|--cluster|--user"},
	{programs: "aws gcloud az", valued: "--profile|--region|--project|--name|--query|--output|--endpoint-url"},
}
