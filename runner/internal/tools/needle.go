package tools

import (
	"bytes"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxNeedles     = 16
	maxNeedleBytes = 32
	// commonBytes lists the bytes of source code from the most frequent down, roughly.
	commonBytes = " e\tt\nr0aisno,c/lu()dpf.x1m_\"=2g:hv{}bA3y4SETC8R6w5-IkO*97PMDNL[]F"
)

// A needle is text that is searched for by way of its rarest byte, which the
// processor finds many times faster than package regexp finds anything.
type needle struct {
	text []byte
	// rare is the index of the byte to look for, and fold makes the rest match in either case.
	rare int
	fold bool
}

// needlesOf returns needles of which every match of re holds one, or nil if it knows of none.
func needlesOf(re *syntax.Regexp) []needle {
	switch re.Op {
	case syntax.OpLiteral:
		return literalNeedles(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCapture, syntax.OpPlus:
		return needlesOf(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return needlesOf(re.Sub[0])
		}
	case syntax.OpConcat:
		var best []needle
		for _, sub := range re.Sub {
			if needles := needlesOf(sub); worth(needles) > worth(best) {
				best = needles
			}
		}
		return best
	case syntax.OpAlternate:
		var all []needle
		for _, sub := range re.Sub {
			needles := needlesOf(sub)
			if all = append(all, needles...); needles == nil || len(all) > maxNeedles {
				return nil
			}
		}
		return all
	}
	return nil
}

// worth rates needles by the one that is likeliest to turn up by chance.
func worth(needles []needle) int {
	least := 0
	for i, n := range needles {
		sum := 0
		for _, b := range n.text {
			sum += 10 + rarity(b)
		}
		if i == 0 || sum < least {
			least = sum
		}
	}
	return least
}

func rarity(b byte) int {
	if rank := strings.IndexByte(commonBytes, b); rank >= 0 {
		return rank
	}
	return len(commonBytes)
}

// literalNeedles uses the longest run of characters that can be compared as bytes.
func literalNeedles(runes []rune, fold bool) []needle {
	var text string
	for _, run := range strings.FieldsFunc(string(runes), func(r rune) bool {
		// U+FFFD also matches invalid bytes, and a line ending has two spellings.
		return r == utf8.RuneError || r == '\n' || fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
	}) {
		if len(run) > len(text) {
			text = run
		}
	}
	if text = cut(text, maxNeedleBytes); text == "" {
		return nil
	}
	if fold {
		text = strings.Map(lowerASCII, text)
	}
	lower := needle{text: []byte(text), fold: fold}
	for i := range len(text) {
		if rarity(text[i]) >= rarity(text[lower.rare]) {
			lower.rare = i
		}
	}
	if b := text[lower.rare]; !fold || b < 'a' || b > 'z' {
		return []needle{lower}
	}
	upper := needle{text: []byte(text), rare: lower.rare, fold: true}
	upper.text[upper.rare] -= 'a' - 'A'
	return []needle{lower, upper}
}

// lowerASCII leaves the rest alone: İ has a lower case, i, to which it does not fold.
func lowerASCII(r rune) rune {
	if r < utf8.RuneSelf {
		return unicode.ToLower(r)
	}
	return r
}

// misleads reports whether data has one of the two characters beyond ASCII
// that fold to a letter within it: the Kelvin sign and the long s.
func misleads(needles []needle, data []byte) bool {
	for _, n := range needles {
		if n.fold {
			return bytes.Contains(data, []byte("\u212a")) || bytes.Contains(data, []byte("\u017f"))
		}
	}
	return false
}

// index returns where the needle first starts at or after from, or len(data).
func (n needle) index(data []byte, from int) int {
	for last := len(data) - len(n.text); from <= last; from++ {
		found := bytes.IndexByte(data[from+n.rare:last+n.rare+1], n.text[n.rare])
		if found < 0 {
			break
		}
		from += found
		candidate := data[from : from+len(n.text)]
		if candidate[0]|0x20 == n.text[0]|0x20 && (bytes.Equal(candidate, n.text) || n.fold && bytes.EqualFold(candidate, n.text)) {
			return from
		}
	}
	return len(data)
}
