// Package shellquote writes text so that a POSIX shell reads it as one word.
package shellquote

import "strings"

// Quote puts text in single quotes.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Join returns a command line that runs args. It quotes only the words that need it.
func Join(args ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:@"
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; arg == "" || strings.Trim(arg, plain) != "" {
			words[i] = Quote(arg)
		}
	}
	return strings.Join(words, " ")
}
