package risk

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// is answers the tests that patterns name with @.
func (c *call) is(trait string) bool {
	switch trait {
	case "bulk":
		return c.bulk || slices.ContainsFunc(c.operands, func(w word) bool { return w.listed && w.text == unknown })
	case "alone":
		return len(c.args) == 1
	case "local":
		return c.local
	case "everything":
		return c.anyPath(isEverything) || slices.ContainsFunc(c.operands, func(w word) bool { return isEverything(path.Clean(w.text)) })
	case "tree":
		return len(c.operands) > 1 && !strings.HasPrefix(c.operands[0].text, "*") && isEverything(c.resolve(c.operands[0].text))
	case "system":
		return c.anyPath(isSystemPath)
	case "to-system":
		return slices.ContainsFunc(destination(c), func(name string) bool { return isSystemPath(c.resolve(name)) })
	case "device":
		return c.anyPath(isDevice)
	case "to-device":
		return slices.ContainsFunc(destination(c), func(name string) bool { return isDevice(c.resolve(name)) })
	case "to-host":
		return len(c.operands) > 1 && wildcard("*:*", c.operands[len(c.operands)-1].text)
	case "loopback":
		return slices.ContainsFunc(c.operands, func(w word) bool { return loopbackURL().MatchString(w.text) })
	case "sinks":
		return !c.anyPath(func(name string) bool { return !isSink(name) })
	case "history":
		return c.anyPath(func(name string) bool {
			return oneOf(".git|*/.git|.git/objects*|.git/refs*|.git/HEAD|.git/index", name)
		})
	case "destroys", "changes", "erases":
		return c.verb(trait)
	case "drops":
		return dropsData(c.statements())
	case "alters":
		return altersData(c.statements())
	case "sed-acts":
		return slices.ContainsFunc(c.args, func(w word) bool { return sedAction().MatchString(w.text) })
	case "awk-acts":
		return len(c.operands) > 0 && awkAction().MatchString(awkString().ReplaceAllString(c.operands[0].text, `""`))
	case "code-deletes":
		return slices.ContainsFunc(c.args, func(w word) bool { return deletingCode().MatchString(w.text) })
	}
	panic("risk: a rule names the unknown trait " + trait)
}

func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	loopbackURL = lazyRegexp(`^(\w+://)?(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])([:/]|$)`)
	// sedAction finds sed's commands and flags that write a file or run a program.
	sedAction = lazyRegexp(`(^|[;{\n])\s*[0-9$,]*\s*([wW]\s|e(\s|$))|[/|#][gpiI0-9]*(w\s|e\s*($|;))|/\s*[wWe]\s+[^/]+$`)
	awkString = lazyRegexp(`"(\\.|[^"\\])*"`)
	// awkAction finds a call of system, a pipe, or a redirected print.
	awkAction    = lazyRegexp(`\bsystem\s*\(|\|&?\s*getline|\bprintf?\b([^;{}()\n|]|\([^()]*\))*(>|\|[^|])`)
	deletingCode = lazyRegexp(`\b(rmtree|remove_tree|rm_rf?|remove_dir|removedirs|unlink\W+glob)\b|\brm(dir)?(Sync)?\([^)]*recursive|\b(system|exec\w*|popen|run|call)\W+rm\W+-\w*[rR]`)
)

// isEverything reports whether a path is a whole tree that matters: the
// workspace, the home folder, one of their parents, or a top-level folder.
func isEverything(name string) bool {
	for _, all := range []string{"/*", "/.*", "/**"} {
		name = strings.TrimSuffix(name, all)
	}
	switch name {
	case "", "*", ".*", "*.*", "**", "~", ":", ":/":
		return true
	}
	return strings.Trim(name, "./") == "" || oneOf("/bin|/boot|/dev|/etc|/home|/lib|/lib64|/opt|/root|/sbin|/srv|/usr|/var", name)
}

// isSystemPath reports whether a path belongs to the operating system, or holds the user's credentials.
func isSystemPath(name string) bool {
	const folders = "/etc/*|/usr/*|/bin/*|/sbin/*|/lib/*|/lib64/*|/boot/*|/sys/*|/proc/sys*|/var/lib/*|/var/log/*|/var/spool/*|" +
		"~/.ssh/*|~/.gnupg/*|~/.aws/*|~/.kube/*"
	// Container images often keep the project itself in /usr/src.
	return oneOf(folders, name+"/") && !strings.HasPrefix(name, "/usr/src/")
}

func isDevice(name string) bool {
	return strings.HasPrefix(name, "/dev/") && !isSink(name) && !isSocketPath(name) &&
		!oneOf("/dev/shm*|/dev/pts/*|/dev/tty*|/dev/stdin|/dev/random|/dev/urandom|/dev/full", name)
}

// isSink reports whether writing to a path changes no file.
func isSink(name string) bool {
	return oneOf("/dev/null|/dev/zero|/dev/stdout|/dev/stderr|/dev/tty|/dev/fd/*|/proc/self/fd/*", name)
}

func isSocketPath(name string) bool { return oneOf("/dev/tcp/*|/dev/udp/*", name) }

func isStdin(name string) bool { return oneOf("-|/dev/stdin|/dev/fd/0|/proc/self/fd/0", name) }

// The functions below pick the paths at stake out of a call.

func operands(c *call) []string { return texts(c.operands) }

// afterFirst skips an operand that is no path, such as chmod's mode.
func afterFirst(c *call) []string { return texts(c.operands[min(1, len(c.operands)):]) }

func workingFolder(*call) []string { return []string{"."} }

// pathspecs returns the paths after a git subcommand, which by default acts on the working folder.
func pathspecs(c *call) []string {
	if i := slices.IndexFunc(c.args, func(w word) bool { return w.text == "--" }); i >= 0 && i+1 < len(c.args) {
		return texts(c.args[i+1:])
	}
	if len(c.operands) < 2 || c.is("everything") {
		return workingFolder(c)
	}
	return afterFirst(c)
}

// searchRoots returns the folders that find deletes, unless a test narrows them down.
func searchRoots(c *call) []string {
	if len(c.args) != len(c.operands)+1 {
		return nil
	}
	if len(c.operands) == 0 {
		return workingFolder(c)
	}
	return operands(c)
}

// destination returns where a copying program writes.
func destination(c *call) []string {
	if c.name == "dd" {
		for _, operand := range c.operands {
			if name, ok := strings.CutPrefix(operand.text, "of="); ok {
				return []string{name}
			}
		}
		return nil
	}
	if folder, ok := c.value("-t|--target-directory"); ok && c.name != "rsync" {
		return []string{folder.text}
	}
	return texts(c.operands[max(0, len(c.operands)-1):])
}

func texts(words []word) []string {
	list := make([]string, len(words))
	for i, w := range words {
		list[i] = w.text
	}
	return list
}
