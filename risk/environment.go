package risk

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// setting is a variable that only the environment can have set, as PYTHON and CC are in scripts.
type setting struct {
	// fallback is the text for when it is not set, as in ${CC:-cc}.
	fallback string
}

// mention finds a name in capitals, with what comes before and after it.
var mention = lazyRegexp(`(\$\{?)?\b([A-Z][A-Z0-9_]*)\b(:?=)?`)

// setting returns nil unless the expansion is of a variable that the command does nothing with but read.
func (a *analysis) setting(p *syntax.ParamExp) *setting {
	if p.Param == nil || p.Excl || p.Length || p.Index != nil || p.Slice != nil || p.Repl != nil {
		return nil
	}
	// There are too many ways to set a variable to follow them all, but each has its name without a $, or before a =.
	if a.onlyRead == nil {
		a.onlyRead = map[string]bool{}
		for _, found := range mention().FindAllStringSubmatch(a.command, -1) {
			before, seen := a.onlyRead[found[2]]
			a.onlyRead[found[2]] = (before || !seen) && found[1] != "" && found[3] == ""
		}
	}
	name := p.Param.Value
	_, assigned := a.variables[name]
	switch {
	case assigned, !a.onlyRead[name], oneOf("REPLY|OPTARG|MAPFILE|PWD|OLDPWD|FUNCNAME|BASH_*", name): // Bash sets these.
		return nil
	case name == "SHELL", name == "BASH":
		return &setting{fallback: "sh"}
	case p.Exp == nil, p.Exp.Op == syntax.ErrorUnset, p.Exp.Op == syntax.ErrorUnsetOrNull:
		return &setting{}
	case p.Exp.Op == syntax.DefaultUnset, p.Exp.Op == syntax.DefaultUnsetOrNull:
		if fallback, ok := literal(p.Exp.Word); ok {
			return &setting{fallback: fallback}
		}
	}
	return nil
}

// runSetting rates a program that a setting names: as one that is not known, and as what runs if it is not set.
func (a *analysis) runSetting(words []word, how launch) {
	a.note(Medium, unknownProgram)
	var unset []word
	for field := range strings.FieldsSeq(words[0].setting.fallback) {
		unset = append(unset, word{text: field})
	}
	if len(unset) == 0 {
		// In `$SUDO rm -r x` the next word is the program. In `$PYTHON "$file"` it is a script.
		if how.script = true; len(words) == 1 || isFlag(words[1].text) {
			return
		}
	}
	a.runInner(append(unset, words[1:]...), how)
}
