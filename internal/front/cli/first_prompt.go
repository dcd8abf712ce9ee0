package cli

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"
)

// checkFirst keeps a mistyped command from being sent to the model. A prompt is one argument
// that no command could be: it has several words, or is in a script that is written without spaces.
func (c *chatCmd) checkFirst(grammar *kong.Application) error {
	if len(c.First) == 0 {
		return nil
	}
	first := c.First[0]
	unspaced := func(r rune) bool {
		return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
	}
	switch isPrompt := len(strings.Fields(first)) > 1 || strings.ContainsFunc(first, unspaced); {
	case c.Prompt != nil:
		return fmt.Errorf("unexpected argument %q: put the whole prompt in quotes after -p", first)
	case isPrompt && len(c.First) > 1:
		return errors.New("put the whole prompt in one pair of quotes")
	case isPrompt:
		return nil
	}
	const typos = 2
	meant, nearest := "", min(typos+1, len(first))
	for _, command := range grammar.Children {
		if distance := editDistance(strings.ToLower(first), command.Name); distance < nearest {
			meant, nearest = command.Name, distance
		}
	}
	if meant != "" {
		return fmt.Errorf("there is no command %q: did you mean %q? A prompt is several words in quotes", first, meant)
	}
	return fmt.Errorf("there is no command %q. A prompt is several words in quotes", first)
}

// editDistance is the Levenshtein distance, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
