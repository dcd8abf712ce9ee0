package risk

import (
	"slices"
	"strings"
)

// wrapper describes programs that run another command. The wrapper itself is
// rated by the rules, like any program.
type wrapper struct {
	programs string
	// after is the subcommand that runs something, or empty if the program always does.
	after string
	// valued lists the flags that take a value, and skip counts the operands before the command.
	valued string
	skip   int
	// unless lists flags under which no command is run.
	unless string
	// code lists flags whose value is shell text.
	code string
	// chdir lists flags that change the folder.
	chdir string
	// joins is set when the command's words are joined and given to a shell.
	joins bool
	// shell is set when, given no command, it starts a shell on its input.
	shell bool
	// remote, bulk and script are as in [place] and [launch].
	remote, bulk, script bool
}

var wrappers = []wrapper{
	{programs: "sudo doas pkexec run0", valued: "-u|-g|-h|-p|-C|-D|-R|-T|-U|--user|--group|--chdir", chdir: "-D|--chdir|-i", unless: "-l", shell: true},
	{programs: "su runuser sg", valued: "-c|-u|-g|-s|--command|--shell", code: "-c|--command", shell: true},
	{programs: "chroot gosu su-exec", skip: 1, remote: true},
	{programs: "env", valued: "-u|-C|-S|--unset|--chdir|--split-string", code: "-S|--split-string", chdir: "-C|--chdir"},
	{programs: "command", unless: "-v|-V"},
	{programs: "builtin nohup setsid busybox toybox unbuffer chronic fakeroot eatmydata valgrind torsocks proxychains setpriv"},
	{programs: "exec", valued: "-a"},
	{programs: "time", valued: "-f|-o|--format|--output"},
	{programs: "timeout", valued: "-s|-k|--signal|--kill-after", skip: 1},
	{programs: "nice ionice stdbuf", valued: "-n|-c|-i|-o|-e|--adjustment|--class"},
	{programs: "taskset chrt", skip: 1, unless: "-p"},
	{programs: "flock", valued: "-w|-E|-c|--timeout|--command", skip: 1, code: "-c|--command"},
	{programs: "script nix-shell", valued: "-c|--command|--run", code: "-c|--command|--run", script: true},
	{programs: "strace ltrace", valued: "-e|-o|-p|-s|-u|-E|-P"},
	{programs: "unshare nsenter systemd-run xvfb-run", valued: "-t|-s|--target|--unit"},
	{programs: "dotenv cross-env env-cmd", valued: "-e|-f"},
	{programs: "watch", valued: "-n|--interval", joins: true},
	{programs: "xargs", valued: "-I|-n|-P|-L|-d|-a|-E|-s|--max-args|--max-procs|--delimiter|--arg-file", bulk: true},
	{programs: "parallel", valued: "-j|-n|-N|-I|-a|--jobs", bulk: true},
	{programs: "sshpass", valued: "-p|-f"},
	{programs: "ssh", valued: "-p|-i|-l|-o|-F|-J|-L|-R|-D|-b|-c|-E|-S|-W", skip: 1, joins: true, shell: true, remote: true},
	{
		programs: engines, after: "exec|run", skip: 1, remote: true,
		valued: "-e|-u|-w|-v|-p|-H|--env|--env-file|--user|--workdir|--volume|--name|--network|--mount|--platform|--entrypoint|--publish",
	},
	{programs: "kubectl k oc", after: "exec", valued: "-n|-c|--namespace|--container|--context", skip: 1, remote: true},
	{programs: "heroku railway doppler op", after: "run", valued: "-a|--app", remote: true},
	{programs: "git", after: "foreach", joins: true},
	{programs: "npx pnpx bunx uvx", valued: "-p|-c|--package|--call|--from|--with", code: "-c|--call"},
	{programs: "npm pnpm yarn bun bundle mise asdf pyenv rbenv", after: "exec|dlx|x", valued: "-p|--package"},
	{programs: "npm pnpm yarn bun", after: "run", script: true},
	{programs: "tmux", after: "new|new-session|new-window|split-window", valued: "-s|-n|-t|-c|-x|-y|-e", joins: true},
	{programs: "pnpm yarn dotnet", valued: "-C|--filter|--cwd|--dir", script: true},
	{programs: "uv poetry pipenv pdm hatch rye pipx pixi conda mamba micromamba", after: "run", valued: "-n|-p|--name|--prefix|--with|--python|--project|--extra|--group"},
	{programs: "python pypy php ruby", valued: "-W|-X|-d|-I", unless: "-c|-e|-r", script: true},
}

// unwrap rates the command that a wrapper runs.
func (a *analysis) unwrap(c *call) {
	for _, w := range c.program.wrappers {
		args := c.args
		if w.after != "" {
			// The subcommand may follow one other word, as in "docker compose exec".
			isSubcommand := func(arg word) bool { return oneOf(w.after, arg.text) }
			if !slices.ContainsFunc(c.operands[:min(2, len(c.operands))], isSubcommand) {
				continue
			}
			args = args[slices.IndexFunc(args, isSubcommand)+1:]
		}
		a.wrapped(w, args, c)
		return
	}
}

func (a *analysis) wrapped(w *wrapper, args []word, c *call) {
	flags, command := a.split(w, args)
	if _, ok := flagValue(flags, w.unless); ok {
		return
	}
	outer := a.location
	defer func() {
		// Only these two run a builtin, such as cd, in the shell itself.
		if c.name != "builtin" && c.name != "command" {
			a.location = outer
		}
	}()
	a.remote = a.remote || w.remote
	if _, ok := flagValue(flags, w.chdir); ok || w.after == "foreach" {
		a.dir = unknown
	}
	how := launch{in: c.in, bulk: c.bulk || w.bulk, script: w.script}
	if w.bulk {
		how.in = stream{}
		command = fillIn(command, "{}")
		if placeholder, _ := flagValue(flags, "-I"); placeholder.text != "" {
			command = fillIn(command, placeholder.text)
		}
	}
	// su takes its -c after the user's name, where split has stopped.
	if i := slices.IndexFunc(command, func(arg word) bool { return oneOf(w.code, arg.text) }); i == 1 && w.shell {
		flags, command = readFlag(flags, command[i:], w.valued)
	}
	code, hasCode := flagValue(flags, w.code)
	switch {
	case hasCode:
		a.code(join(append([]word{code}, command...)), how.in)
	case len(command) == 0 && w.shell:
		a.piped(c.in)
	case len(command) == 0:
	case w.joins, c.name == "parallel" && strings.Contains(command[0].text, " "):
		a.code(join(command), how.in)
	default:
		a.runInner(command, how)
	}
}

// split separates a wrapper's own flags, operands and assignments from the command.
func (a *analysis) split(w *wrapper, args []word) (flags []flag, command []word) {
	for skip := w.skip; len(args) > 0; {
		name, value, assigns := strings.Cut(args[0].text, "=")
		switch {
		case name == "-" && w.script:
			return flags, nil
		case name == "--", name == "-":
			args = args[1:]
		case isFlag(name):
			flags, args = readFlag(flags, args, w.valued)
		case assigns && !w.joins:
			a.environment(name, value)
			args = args[1:]
		case skip > 0:
			skip, args = skip-1, args[1:]
		default:
			return flags, args
		}
	}
	return flags, nil
}
