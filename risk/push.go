package risk

import "slices"

// pushFlags change which refs a push sends, or what it prints. None names a program or another place to push to.
const pushFlags = "-u|--set-upstream|-f|--force|--force-with-lease|--force-with-lease=*|--force-if-includes|-d|--delete|--prune|--mirror|" +
	"--all|--branches|--tags|--follow-tags|--atomic|-n|--dry-run|-q|--quiet|-v|--verbose|--progress|--porcelain|--no-verify|--push-option=*"

// WithoutPushes returns a command with `true` in place of each plain push to the named remotes, or "" if all the rest only
// reads. Its pipes stay, since `cat x | sh` is worse than its parts. The command may cd to dir, where it starts anyway.
// ok is false if it has no such push.
func WithoutPushes(command, dir string, remotes []string) (rest string, ok bool) {
	parts, err := plainCommands(command)
	if err != nil {
		return "", false
	}
	onlyReads := true
	for _, part := range slices.Backward(parts) {
		switch {
		case part.isPushTo(remotes):
			command, ok = command[:part.start]+"true"+command[part.end:], true
		case part.words[0] == "cd" && !slices.Equal(part.words, []string{"cd", dir}):
			return "", false // another repository may give the name to another remote
		case !part.isCompanion():
			onlyReads = false
		}
	}
	if onlyReads {
		return "", ok
	}
	return command, ok
}

func (c plainCommand) isPushTo(remotes []string) bool {
	if c.wild || len(c.assignments) > 0 || len(c.words) < 2 || c.words[0] != "git" || c.words[1] != "push" {
		return false
	}
	operands := slices.DeleteFunc(slices.Clone(c.words[2:]), func(word string) bool { return oneOf(pushFlags, word) })
	return len(remotes) > 0 && !slices.ContainsFunc(operands, isFlag) && (len(operands) == 0 || slices.Contains(remotes, operands[0]))
}
