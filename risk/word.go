package risk

import (
	"path"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unknown stands in a word for text that only running the command would give.
// No argument can hold this byte.
const unknown = "\x00"

// unknownInSource stands for it in text that is parsed again.
const unknownInSource = "${_}"

// word is a shell word after quote removal.
type word struct {
	text string
	// splits is set when an unquoted expansion may make several words of it.
	splits bool
	// listed is set when it is an unquoted command substitution: any number of names.
	listed bool
	// pipe is set for a process substitution.
	pipe bool
	// fetched is set when part of it came from the network.
	fetched bool
	// varies is set when part of it is a variable, which may have been changed in a way that the analysis misses.
	varies bool
	// setting is set when the word is one variable, from the environment.
	setting *setting
}

func (w word) resolved() bool { return !strings.Contains(w.text, unknown) }

// stream returns the word as some command's input.
func (w word) stream() stream {
	switch {
	case w.fetched:
		return stream{origin: downloaded}
	case w.pipe:
		return stream{origin: computed}
	}
	return stream{origin: spelled, text: w.text}
}

// join makes one word of several, as eval and ssh do.
func join(words []word) word {
	var joined word
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
		joined.fetched = joined.fetched || w.fetched
	}
	joined.text = strings.Join(texts, " ")
	return joined
}

func (a *analysis) words(list []*syntax.Word) []word {
	words := make([]word, 0, len(list))
	for _, node := range list {
		w := a.word(node)
		if !w.splits {
			words = append(words, w)
			continue
		}
		for field := range strings.FieldsSeq(w.text) {
			w.text = field
			words = append(words, w)
		}
	}
	return words
}

// word evaluates a word as far as the text allows, and rates the commands inside it.
func (a *analysis) word(node *syntax.Word) word {
	if node == nil {
		return word{}
	}
	return a.evaluate(node.Parts, "")
}

// escapable lists what a backslash escapes between double quotes.
const escapable = "$`\\\"\n"

// evaluate joins the parts of a word. A backslash escapes the bytes in escapes,
// or any byte when that is empty, as it is outside quotes.
func (a *analysis) evaluate(parts []syntax.WordPart, escapes string) word {
	var w word
	var text strings.Builder
	downloads := a.downloads
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if len(parts) == 1 {
				return word{text: unescape(part.Value, escapes)}
			}
			text.WriteString(unescape(part.Value, escapes))
		case *syntax.SglQuoted:
			if part.Dollar {
				text.WriteString(decodeEscapes(part.Value))
			} else {
				text.WriteString(part.Value)
			}
		case *syntax.DblQuoted:
			inner := a.evaluate(part.Parts, escapable)
			text.WriteString(inner.text)
			w.fetched = w.fetched || inner.fetched
			w.varies, w.setting = w.varies || inner.varies, inner.setting
		case *syntax.ParamExp:
			value := a.parameter(part)
			text.WriteString(value.text)
			w.fetched = w.fetched || value.fetched
			w.varies, w.setting = true, a.setting(part)
			w.splits = w.splits || escapes == ""
			w.listed = w.listed || escapes == "" && value.listed
		case *syntax.CmdSubst:
			a.subshell(part.Stmts, stream{})
			text.WriteString(unknown)
			w.listed = w.listed || escapes == ""
		case *syntax.ProcSubst:
			in := stream{}
			if part.Op == syntax.CmdOut {
				in.origin = computed
			}
			a.subshell(part.Stmts, in)
			text.WriteString(unknown)
			w.pipe = true
		default:
			a.substitutions(part)
			text.WriteString(unknown)
		}
	}
	if len(parts) != 1 {
		w.setting = nil
	}
	w.text = text.String()
	w.fetched = w.fetched || a.downloads > downloads
	return w
}

func (a *analysis) hereDocument(r *syntax.Redirect) word {
	if r.Hdoc == nil {
		return word{}
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		return word{text: r.Hdoc.Lit()}
	}
	return a.evaluate(r.Hdoc.Parts, "$`\\\n")
}

func (a *analysis) parameter(p *syntax.ParamExp) word {
	plain := p.Param != nil && !p.Excl && !p.Length && p.Index == nil && p.Slice == nil && p.Repl == nil && p.Exp == nil
	if !plain {
		a.substitutions(p)
		return word{text: unknown}
	}
	if value, ok := a.variables[p.Param.Value]; ok && a.spend(len(value.text)) {
		return value
	}
	switch p.Param.Value {
	case "HOME":
		return word{text: "~"}
	case "IFS":
		return word{text: " "}
	}
	return word{text: unknown}
}

// assign rates an assignment, and remembers it if it lasts beyond one command.
func (a *analysis) assign(node *syntax.Assign, lasts bool) {
	value := a.word(node.Value)
	if node.Index != nil {
		a.substitutions(node.Index)
	}
	if node.Array != nil {
		a.substitutions(node.Array)
	}
	if node.Name == nil || node.Naked {
		return
	}
	a.environment(node.Name.Value, value.text)
	if node.Append || node.Index != nil || node.Array != nil {
		value.text = unknown
	}
	if lasts {
		a.set(node.Name.Value, value)
	}
}

// environment rates a variable that makes a harmless program run another.
func (a *analysis) environment(name, value string) {
	const hooks = "PATH|BASH_ENV|ENV|LD_PRELOAD|LD_AUDIT|*PAGER|*EDITOR|LESSOPEN|GIT_EXTERNAL_DIFF|GIT_SSH*|GIT_CONFIG*|PS4|PROMPT_COMMAND"
	if value != "cat" && value != "" && oneOf(hooks, name) {
		a.note(Medium, "changes which programs run")
	}
}

func (a *analysis) set(name string, value word) {
	// Longer values are data, and copying them about would only cost time.
	const maxValue = 1024
	if earlier, ok := a.variables[name]; ok && earlier.text != value.text || len(value.text) > maxValue {
		value.text = unknown
	}
	if a.variables == nil {
		a.variables = map[string]word{}
	}
	a.variables[name] = value
}

func unescape(text, escapes string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (escapes == "" || strings.IndexByte(escapes, text[i+1]) >= 0) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}

// decodeEscapes reads the escapes of $'…' and printf. One that Go spells otherwise becomes unknown.
func decodeEscapes(text string) string {
	var plain strings.Builder
	for {
		before, rest, found := strings.Cut(text, `\`)
		plain.WriteString(before)
		if !found {
			return plain.String()
		}
		r, _, tail, err := strconv.UnquoteChar(text[len(before):], '\'')
		if err != nil {
			r, tail = 0, rest
		}
		plain.WriteRune(r)
		text = tail
	}
}

// resolve returns a path as seen from the starting folder.
func (p location) resolve(name string) string {
	const maxPath = 256
	switch {
	case strings.HasPrefix(name, "/"), strings.HasPrefix(name, "~"), strings.HasPrefix(name, unknown):
	case len(p.dir) > maxPath:
		name = unknown + "/" + name
	default:
		name = p.dir + "/" + name
	}
	if strings.Contains(name, unknown) || name[0] == '~' && strings.Contains(name, "..") {
		// Cleaning could cancel the part that is not known against a "..".
		return name
	}
	return path.Clean(name)
}

// known resolves the paths that the text spells out in full.
func (p location) known(names []string) []string {
	var paths []string
	for _, name := range names {
		if full := p.resolve(name); name != "" && !strings.Contains(full, unknown) {
			paths = append(paths, full)
		}
	}
	return paths
}
