package risk

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// MaxPatternBytes is the length of the longest [Pattern].
const MaxPatternBytes = 1000

// Pattern is an entry of commandAllow or commandDeny: a program and its first arguments.
type Pattern struct {
	plainCommand
}

// String returns the pattern's words as they were quoted, with single spaces between them.
func (p Pattern) String() string { return p.source }

// Covers reports whether other starts with the words of p.
func (p Pattern) Covers(other Pattern) bool { return other.startsWith(p.plainCommand) }

// ParseAllow parses an entry of commandAllow.
func ParseAllow(text string) (Pattern, error) {
	p, err := parsePattern(text)
	switch {
	case err != nil:
		return Pattern{}, err
	case p.wild:
		return Pattern{}, fmt.Errorf("%q has a wildcard: leave it out, since an entry covers further arguments anyway", text)
	case Command(p.source).Level == Dangerous:
		return Pattern{}, fmt.Errorf("%q is dangerous, which no grant covers", text)
	}
	return p, nil
}

// ParseDeny parses an entry of commandDeny. In its words, * stands for any text.
func ParseDeny(text string) (Pattern, error) {
	p, err := parsePattern(text)
	if err == nil && len(p.assignments) > 0 {
		return Pattern{}, fmt.Errorf("%q sets a variable: start with the program", text)
	}
	return p, err
}

func parsePattern(text string) (Pattern, error) {
	if len(text) > MaxPatternBytes {
		return Pattern{}, fmt.Errorf("%q is longer than the limit of %d bytes", clip(text), MaxPatternBytes)
	}
	commands, err := plainCommands(strings.TrimSpace(text))
	switch {
	case strings.ContainsAny(text, "‘’“”"):
		err = errors.New("it has curly quotes")
	case strings.ContainsFunc(strings.TrimSpace(text), func(r rune) bool { return !unicode.IsPrint(r) && r != '\t' && r != '\n' }):
		err = errors.New("it has a no-break space or another invisible character: type it again")
	case err == nil && (len(commands) != 1 || commands[0].redirected):
		err = errors.New("write one command for each entry, with no redirection")
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("%q is not a program and its first arguments: %w", text, err)
	}
	return Pattern{commands[0]}, nil
}

// plainCommand is a simple command whose words are all spelled out.
type plainCommand struct {
	source             string
	assignments, words []string
	// wild is set when the shell may expand a word into a flag or a subcommand, which would change the rating.
	wild       bool
	redirected bool
	// start and end are its offsets in the script.
	start, end uint
}

func (c plainCommand) startsWith(prefix plainCommand) bool {
	return len(prefix.words) > 0 && len(c.words) >= len(prefix.words) &&
		slices.Equal(c.words[:len(prefix.words)], prefix.words) && slices.Equal(c.assignments, prefix.assignments)
}

var errNotPlain = errors.New("it has a variable, a substitution, a redirection or other shell syntax")

// plainCommands returns the commands of a script that only chains and groups plain commands.
// It lists the syntax that it accepts, and fails on any other.
func plainCommands(script string) ([]plainCommand, error) {
	// The parser takes a carriage return for a space, and Bash for a letter.
	if strings.ContainsAny(script, "\r\x00") {
		return nil, errors.New("it has a control character")
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(script)}, "")
	if err != nil {
		return nil, err
	}
	var commands []plainCommand
	pending := slices.Clone(file.Stmts)
	slices.Reverse(pending)
	for len(pending) > 0 {
		statement := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !all(statement.Redirs, opensNoFile) {
			return nil, errNotPlain
		}
		var inner []*syntax.Stmt
		switch cmd := statement.Cmd.(type) {
		case *syntax.BinaryCmd:
			inner = []*syntax.Stmt{cmd.X, cmd.Y}
		case *syntax.Subshell:
			inner = cmd.Stmts
		case *syntax.Block:
			inner = cmd.Stmts
		case *syntax.CallExpr:
			command, ok := plainCall(cmd, script)
			if !ok {
				return nil, errNotPlain
			}
			command.redirected, command.start, command.end = len(statement.Redirs) > 0, cmd.Pos().Offset(), min(cmd.End().Offset(), uint(len(script)))
			commands = append(commands, command)
		default:
			return nil, errNotPlain
		}
		for _, next := range slices.Backward(inner) {
			pending = append(pending, next)
		}
	}
	return commands, nil
}

func all[T any](list []T, test func(T) bool) bool {
	return !slices.ContainsFunc(list, func(item T) bool { return !test(item) })
}

// opensNoFile accepts 2>&1, >/dev/null and the like. It refuses {PATH}>/dev/null, which sets a variable.
func opensNoFile(r *syntax.Redirect) bool {
	if r.N != nil && !oneOf("0|1|2", r.N.Value) {
		return false
	}
	switch r.Op {
	case syntax.DplOut:
		return oneOf("1|2", r.Word.Lit())
	case syntax.RdrIn, syntax.RdrOut, syntax.AppOut, syntax.RdrAll:
		return r.Word.Lit() == "/dev/null"
	}
	return false
}

func plainCall(call *syntax.CallExpr, script string) (command plainCommand, ok bool) {
	var sources []string
	sourceOf := func(node syntax.Node) string {
		return script[min(node.Pos().Offset(), uint(len(script))):min(node.End().Offset(), uint(len(script)))]
	}
	for _, assign := range call.Assigns {
		value, ok := literal(assign.Value)
		if !ok || assign.Append || assign.Index != nil || assign.Array != nil {
			return plainCommand{}, false
		}
		command.assignments = append(command.assignments, assign.Name.Value+"="+value)
		sources = append(sources, sourceOf(assign))
	}
	for _, arg := range call.Args {
		text, ok := literal(arg)
		if !ok {
			return plainCommand{}, false
		}
		command.words, command.wild = append(command.words, text), command.wild || isWild(arg, text)
		sources = append(sources, sourceOf(arg))
	}
	command.source = strings.Join(sources, " ")
	return command, len(command.words) > 0
}

// literal returns the text of a word that has only quotes and escapes to remove.
func literal(node *syntax.Word) (text string, ok bool) {
	isLiteral := func(part syntax.WordPart) bool { _, ok := part.(*syntax.Lit); return ok }
	if node != nil && !all(node.Parts, func(part syntax.WordPart) bool {
		switch part := part.(type) {
		case *syntax.SglQuoted:
			return !part.Dollar
		case *syntax.DblQuoted:
			return !part.Dollar && all(part.Parts, isLiteral)
		}
		return isLiteral(part)
	}) {
		return "", false
	}
	return new(analysis).word(node).text, true
}

// isWild reports whether a glob or braces may give a flag or a subcommand, as `git push {-f,}` does. tests/*.py cannot.
func isWild(node *syntax.Word, text string) bool {
	const expands = "*?[{"
	folder, _, isPath := strings.Cut(text, "/")
	return (!isPath || isFlag(folder) || strings.ContainsAny(folder, expands)) && slices.ContainsFunc(node.Parts, func(part syntax.WordPart) bool {
		unquoted, ok := part.(*syntax.Lit)
		return ok && strings.ContainsAny(unquoted.Value, expands)
	})
}
