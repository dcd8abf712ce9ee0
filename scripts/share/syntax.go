package main

import (
	"fmt"
	"strings"

	"marex/jail/shellquote"
)

// zshArguments returns the quoted specifications that _arguments takes for a command's flags and arguments.
func zshArguments(c command) (specs []string) {
	escape := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, ":", `\:`)
	for _, o := range c.Flags {
		for _, spec := range o.Spellings() {
			if o.Placeholder != "" && strings.HasPrefix(spec, "--") {
				spec += "="
			} else if o.Placeholder != "" {
				spec += "+"
			}
			if o.Repeats {
				spec = "*" + spec
			}
			spec += "[" + escape.Replace(o.Help) + "]"
			if o.Placeholder != "" {
				spec += zshValue(o.Value)
			}
			specs = append(specs, shellquote.Quote(spec))
		}
	}
	for _, arg := range c.Args {
		if arg.Kind == program {
			specs = append(specs, `'(-):program:_command_names -e'`, `'*::argument:_normal'`)
		} else {
			specs = append(specs, shellquote.Quote(zshValue(arg)))
		}
	}
	return specs
}

func zshValue(v value) string {
	action := map[kind]string{text: " ", words: "(" + strings.Join(v.Words, " ") + ")", file: "_files", folder: "_files -/"}
	return fmt.Sprintf(":%s:%s", v.Name, action[v.Kind])
}

func fishQuote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'"
}

// fishValue returns the options of fish's complete that offer a value.
func fishValue(v value) string {
	return map[kind]string{
		text:    "-f",
		words:   "-f -a " + fishQuote(strings.Join(v.Words, " ")),
		file:    "-F",
		folder:  "-f -a '(__fish_complete_directories)'",
		program: "-f -a '(__marex_program)'",
	}[v.Kind]
}

// roff escapes one line, so that it prints as it is and can be copied from the page.
func roff(line string) string {
	line = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(line)
	if strings.HasPrefix(line, ".") {
		line = `\&` + line
	}
	return line
}

// roffBlocks sets a command's long help, in which each line is a paragraph or, if indented, an example.
func roffBlocks(help string) string {
	var page strings.Builder
	for line := range strings.Lines(help) {
		if trimmed := strings.TrimSpace(line); strings.HasPrefix(line, " ") {
			fmt.Fprintf(&page, ".EX\n  %s\n.EE\n", roff(trimmed))
		} else if trimmed != "" {
			fmt.Fprintf(&page, ".PP\n%s\n", roff(trimmed))
		}
	}
	return page.String()
}
