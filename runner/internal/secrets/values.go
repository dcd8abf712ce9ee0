// Package secrets finds the values to redact in a revealed file or a variable. It only parses text.
package secrets

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"marex/risk"
)

// InFile returns the values in a file of settings, in each spelling that a program may print.
// It knows NAME=VALUE, NAME: VALUE and JSON. Any other line, such as one of a private key, is a value as a whole.
func InFile(text string) (values []string) {
	text = strings.TrimPrefix(text, "\ufeff")
	if json.Valid([]byte(text)) {
		values = inJSON(text)
	} else {
		for line := range strings.FieldsFuncSeq(text, isLineEnd) {
			values = append(values, inLine(strings.TrimSpace(line))...)
		}
	}
	var all []string
	for _, value := range values {
		// A listing has a number before each line, so a value of several lines is also looked for line by line.
		for line := range strings.FieldsFuncSeq(value, isLineEnd) {
			all = append(all, withPassword(strings.TrimSpace(line))...)
		}
	}
	return slices.DeleteFunc(all, isCommonplace)
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

func inJSON(text string) (values []string) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		from := int(decoder.InputOffset())
		token, err := decoder.Token()
		if err != nil {
			return values
		}
		end := int(decoder.InputOffset())
		switch value := token.(type) {
		case json.Number:
			values = append(values, value.String())
		case string:
			if isName := strings.HasPrefix(strings.TrimSpace(text[end:]), ":"); !isName {
				values = append(values, value, text[from+strings.IndexByte(text[from:], '"')+1:end-1])
			}
		}
	}
}

func inLine(line string) []string {
	isComment := strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";")
	// An old secret is often left in a comment.
	if value, ok := assigned(strings.TrimLeft(line, "#;- \t"), isComment); ok {
		return spellings(value)
	}
	if isComment || strings.HasPrefix(line, "-----") || strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
		return nil
	}
	values := []string{strings.Trim(line, `"',`)}
	for field := range strings.FieldsSeq(line) { // as in "machine a.test login me password s3cret"
		if strings.ContainsFunc(field, func(r rune) bool { return !unicode.IsLower(r) }) {
			values = append(values, strings.Trim(field, `"',`))
		}
	}
	return values
}

// assigned returns what a line assigns to a name.
func assigned(line string, inComment bool) (value string, ok bool) {
	line = strings.TrimPrefix(line, "export ")
	for _, separator := range []string{"=", ": "} {
		name, value, found := strings.Cut(line+" ", separator)
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		isPadding := separator == "=" && strings.Trim(value, `="'`) == "" && name != strings.ToUpper(name) && !strings.ContainsAny(name, "_.-") // of Base64
		isURL := strings.Contains(name, "://")
		if found && !isPadding && !isURL && !strings.ContainsAny(name, " \t") && (separator == "=" || !inComment) {
			return value, true
		}
	}
	return "", false
}

// spellings returns a value as it is written, and as the dialects of .env would read it.
func spellings(value string) []string {
	if value == "" || !strings.ContainsAny(value[:1], "\"'`") {
		beforeComment, _, _ := strings.Cut(value, " #")
		beforeHash, _, _ := strings.Cut(value, "#")
		return []string{beforeComment, beforeHash}
	}
	quote, inner := value[:1], value[1:]
	first, _, _ := strings.Cut(inner, quote)
	values := []string{first}
	if last := strings.LastIndex(inner, quote); last > len(first) {
		values = append(values, inner[:last])
	}
	for _, written := range values {
		values = append(values, strings.ReplaceAll(written, `\n`, "\n"))
		if read, err := strconv.Unquote(`"` + written + `"`); err == nil {
			values = append(values, read)
		}
	}
	return values
}

// withPassword returns a value, and if it is a URL the password in it, which a client may print alone.
func withPassword(value string) []string {
	_, rest, isURL := strings.Cut(value, "://")
	at := strings.LastIndexByte(rest, '@')
	if !isURL || at < 0 {
		return []string{value}
	}
	user, password, hasPassword := strings.Cut(rest[:at], ":")
	if !hasPassword {
		password = user // as in https://TOKEN@host
	}
	decoded, _ := url.PathUnescape(password)
	return []string{value, password, decoded}
}

// isCommonplace recognises the few values that are no secret and are all over a project's code.
func isCommonplace(value string) bool {
	if _, address, ok := strings.Cut(value, "://"); ok {
		value = strings.TrimSuffix(address, "/")
	}
	if host, port, _ := strings.Cut(value, ":"); strings.Trim(port, "0123456789") == "" && (host == "localhost" || host == "127.0.0.1") {
		return true
	}
	return value == "" || value == "development" || value == "production"
}

// InVariable returns what to redact of a variable: nothing, unless its name or its value looks secret.
func InVariable(name, value string) []string {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return !unicode.IsLetter(r) })
	isPath := len(words) > 0 && strings.HasPrefix(value, "/") && slices.ContainsFunc([]string{"FILE", "PATH", "DIR", "SOCK", "CREDENTIALS"},
		func(end string) bool { return strings.HasSuffix(words[len(words)-1], end) })
	hasTokenPrefix := slices.ContainsFunc([]string{"ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "npm_", "pypi-", "sk-", "sk_", "xoxb-", "xoxp-", "hf_", "eyJ"},
		func(prefix string) bool { return strings.HasPrefix(value, prefix) })
	values := withPassword(value)
	if (!risk.NamesSecret(name) || isPath) && !hasTokenPrefix && len(values) == 1 {
		return nil
	}
	return slices.DeleteFunc(append(values, strings.FieldsFunc(value, isLineEnd)...), isCommonplace)
}
