package git

import (
	"errors"
	"strings"
)

// CheckTodo refuses a rebase's list of steps if one of them runs a command.
func CheckTodo(text string) error {
	for line := range strings.Lines(text) {
		line = strings.TrimLeft(line, " \t\r\v\f")
		if strings.HasPrefix(line, "x") || strings.HasPrefix(line, "exec") {
			return errors.New("a rebase exec line runs a command")
		}
	}
	return nil
}

// CheckStrategy refuses a merge strategy that is not built in: git runs it as a program.
func CheckStrategy(name string) error {
	if name = strings.TrimSpace(name); name != "" && !isOneOf(name, "ort recursive resolve octopus ours subtree") {
		return errors.New("a merge strategy that is not built in runs a program")
	}
	return nil
}

// CheckOptions judges the saved options of a cherry-pick or revert.
func CheckOptions(text string) error {
	settings, err := Settings(text)
	for _, s := range settings {
		if s.Key == "strategy" {
			err = errors.Join(err, CheckStrategy(s.Value))
		}
	}
	return err
}
