package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"marex/internal/config"
	"marex/internal/front/cli"
	"marex/internal/version"
	"marex/risk"
)

// manual is what the templates are given.
type manual struct {
	Version string
	// Commands has the root first, and each command before its subcommands.
	Commands []command
	Settings map[string]struct{ Description string }
}

type command struct {
	// Path is the words that select it, as in "marex config set".
	Path, Name, Synopsis, Help, Detail string
	Subcommands                        []command
	// OwnFlags are declared on the command. Flags adds those of its parents and of its default subcommand.
	OwnFlags, Flags []option
	Args            []value
}

type option struct {
	Long, Short, Help string
	// Placeholder is empty for a flag that takes no value.
	Placeholder string
	Repeats     bool
	Value       value
}

// Spellings returns the flag's names, with their dashes.
func (o option) Spellings() []string {
	if o.Short == "" {
		return []string{"--" + o.Long}
	}
	return []string{"-" + o.Short, "--" + o.Long}
}

// value is an argument, or what follows a flag.
type value struct {
	Name, Help string
	Kind       kind
	// Words are the choices of a value of kind words.
	Words []string
}

// kind says how a value is completed.
type kind string

const (
	text    kind = "text"
	words   kind = "words"
	file    kind = "file"
	folder  kind = "folder"
	program kind = "program"
)

func describe() (manual, error) {
	var schema struct {
		Properties map[string]struct{ Description string }
	}
	if err := json.Unmarshal([]byte(config.Schema), &schema); err != nil {
		return manual{}, err
	}
	m := manual{Version: version.Number, Settings: schema.Properties}
	m.add(m.command(cli.Model().Node, nil))
	return m, nil
}

func (m *manual) add(c command) {
	m.Commands = append(m.Commands, c)
	for _, sub := range c.Subcommands {
		m.add(sub)
	}
}

func (m *manual) command(node *kong.Node, inherited []option) command {
	c := command{Path: node.FullPath(), Name: node.Name, Help: node.Help, Detail: node.Detail, OwnFlags: m.options(node)}
	c.Synopsis = c.Path
	inherited = slices.Concat(inherited, c.OwnFlags)
	c.Flags = inherited
	if node.DefaultCmd != nil {
		c.Flags = slices.Concat(inherited, m.options(node.DefaultCmd))
	}
	for _, arg := range node.Positional {
		c.Args = append(c.Args, m.value(arg, ""))
		c.Synopsis += " " + arg.Summary()
	}
	for _, child := range node.Children {
		if !child.Hidden {
			c.Subcommands = append(c.Subcommands, m.command(child, inherited))
		}
	}
	return c
}

func (m *manual) options(node *kong.Node) (options []option) {
	for _, flag := range node.Flags {
		if flag.Hidden {
			continue
		}
		o := option{Long: flag.Name, Help: flag.Help, Repeats: flag.IsCumulative()}
		if flag.Short != 0 {
			o.Short = string(flag.Short)
		}
		if !flag.IsBool() {
			o.Placeholder = strings.TrimSuffix(flag.FormatPlaceHolder(), ",...")
			o.Value = m.value(flag.Value, o.Placeholder)
		}
		options = append(options, o)
	}
	return options
}

func (m *manual) value(from *kong.Value, placeholder string) value {
	v := value{Name: from.Name, Help: from.Help, Kind: text}
	switch {
	case from.Enum != "":
		v.Kind, v.Words = words, from.EnumSlice()
	case from.Name == config.Effort:
		v.Kind, v.Words = words, config.Efforts
	case placeholder == "LEVEL":
		v.Kind, v.Words = words, []string{string(risk.Auto), string(risk.Ask), string(risk.Review)}
	case from.Target.Type().Name() == "settingName":
		v.Kind, v.Words = words, slices.Sorted(maps.Keys(m.Settings))
	case placeholder == "DIR" || from.Name == "folder":
		v.Kind = folder
	case placeholder == "PATH":
		v.Kind = file
	case from.Passthrough:
		v.Kind = program
	}
	return v
}
