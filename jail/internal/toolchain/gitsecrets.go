package toolchain

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"marex/jail/internal/git"
)

// adaptForScanner takes any credential out of a setting of git-secrets, and reports whether the jail gets the
// setting. Without its patterns that scanner passes every commit, and says nothing.
func (s *survey) adaptForScanner(setting *git.Setting) bool {
	switch setting.Key {
	case "patterns":
		setting.Value = withoutLiterals(setting.Value)
	case "allowed": // what may be committed is no secret, and leaving one out only makes the scanner stricter
		return withoutLogins(setting.Value) == setting.Value
	case "providers":
		// A provider is a command that prints patterns. Any argument but a path may be a token.
		words := strings.Fields(strings.Replace(setting.Value, "git secrets --aws-provider", "git", 1))
		if len(words) > 0 && slices.ContainsFunc(words[1:], func(word string) bool { return word[0] != '/' }) {
			setting.Value = "sh " + s.generate("git-secrets-provider",
				"echo 'marex: a provider in your global secrets.providers did not run, since its arguments may hold a credential. Its patterns were not checked.' >&2\n")
		}
	default:
		return false
	}
	return true
}

// withoutLiterals widens what looks like a password or a key in an extended regular expression, as after
// `git secrets --add --literal`, to a class for each character. The result matches all that the pattern did.
func withoutLiterals(pattern string) string {
	const (
		operator = `\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\{[0-9,]*\}|\\[\w<>]`
		literal  = `(?:\\[^\w\s<>]|[^\\\[(){}|*+?^$\s])+`
		// Shorter words, such as "password" or "AKIA", are what patterns are made of.
		minWithDigit, minWithout = 7, 16
	)
	parts := regexp.MustCompile(operator + `|(` + literal + `)`)
	return parts.ReplaceAllStringFunc(pattern, func(part string) string {
		length := utf8.RuneCountInString(strings.NewReplacer(`\\`, "_", `\`, "").Replace(part))
		if parts.FindStringSubmatch(part)[1] == "" || length < minWithDigit || length < minWithout && !strings.ContainsAny(part, "0123456789") {
			return part
		}
		var classes []string
		escaped := false
		for _, c := range part {
			if c != '\\' || escaped {
				classes = append(classes, classOf(c, escaped))
			}
			escaped = c == '\\' && !escaped
		}
		// git-secrets lets the shell expand its patterns, and classes alone could match a file's name.
		return classes[0] + "{1}" + strings.Join(classes[1:], "")
	})
}

func classOf(c rune, escaped bool) string {
	switch {
	case c > unicode.MaxASCII || unicode.IsControl(c):
		return "([^[:print:]]+|.)" // several bytes or one character, by the locale
	case unicode.IsLower(c):
		return "[a-z]"
	case unicode.IsUpper(c):
		return "[A-Z]"
	case unicode.IsDigit(c):
		return "[0-9]"
	case c == '.' && !escaped:
		return "."
	}
	return "[[:punct:]]"
}
