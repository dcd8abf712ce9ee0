package risk

import (
	"slices"
	"strings"
)

// pushFlags change which refs a push sends, or what it prints. None names a program or another place to push to.
const pushFlags = "-u|--set-upstream|-f|--force|--force-with-lease|--force-with-lease=*|--force-if-includes|-d|--delete|--prune|--mirror|" +
	"--all|--branches|--tags|--follow-tags|--atomic|-n|--dry-run|-q|--quiet|-v|--verbose|--progress|--porcelain|--no-verify|--push-option=*"

// WithoutPushes returns what is left of a command without its plain pushes to the named remotes, and "" if all
// that is left only reads. The command may cd to dir, where it starts anyway. ok is false if it has no such push.
func WithoutPushes(command, dir string, remotes []string) (rest string, ok bool) {
	parts, err := plainCommands(command)
	if err != nil {
		return "", false
	}
	var others []string
	for _, part := range parts {
		switch {
		case part.isPushTo(remotes):
			ok = true
		case part.words[0] == "cd" && !slices.Equal(part.words, []string{"cd", dir}):
			return "", false // another repository may give the name to another remote
		case !part.isCompanion():
			others = append(others, part.source)
		}
	}
	return strings.Join(others, "; "), ok
}

func (c plainCommand) isPushTo(remotes []string) bool {
	if c.wild || len(c.assignments) > 0 || len(c.words) < 2 || c.words[0] != "git" || c.words[1] != "push" {
		return false
	}
	operands := slices.DeleteFunc(slices.Clone(c.words[2:]), func(word string) bool { return oneOf(pushFlags, word) })
	return len(remotes) > 0 && !slices.ContainsFunc(operands, isFlag) && (len(operands) == 0 || slices.Contains(remotes, operands[0]))
}
