package intercept

import (
	"crypto/rand"
	"strings"
)

const (
	digits       = "0123456789"
	alphanumeric = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// minStandInBytes keeps a stand-in from turning up in a header by chance.
	minStandInBytes = 8
	// minHiddenBytes is how much of a secret must follow a prefix for the prefix to be shown.
	minHiddenBytes = 16
)

// prefixes are those that vendors give all their tokens, and that clients check. Of two that match, the first counts.
const prefixes = "github_pat_ sk-ant-api03- sk-ant-oat01- sk-ant- sk-proj- sk-svcacct- sk-or-v1- sk_live_ sk_test_ rk_live_ rk_test_ " +
	"dckr_pat_ dop_v1_ lin_api_ ya29. hvs. SG. AKIA ASIA AIza eyJ cio"

// StandIn returns a random text of the secret's shape: its length, its vendor's prefix, and its alphabet.
// The dots of a JWT and the hyphens of a UUID stay where they are.
func StandIn(secret string) string {
	prefix := prefixOf(secret)
	rest := secret[len(prefix):]
	alphabet, separators := alphanumeric, ""
	if prefix == "eyJ" {
		separators = "."
	}
	for _, narrow := range []string{digits, digits + "abcdef", digits + "ABCDEF"} {
		if len(rest) >= minHiddenBytes && strings.Trim(rest, narrow+"-") == "" && strings.Count(rest, "-") < len(rest)/4 {
			alphabet, separators = narrow, "-"
			break
		}
	}
	standIn := make([]byte, max(len(rest), minStandInBytes))
	rand.Read(standIn)
	for i, random := range standIn {
		if standIn[i] = alphabet[int(random)%len(alphabet)]; i < len(rest) && strings.IndexByte(separators, rest[i]) >= 0 {
			standIn[i] = rest[i]
		}
	}
	return prefix + string(standIn)
}

// prefixOf returns a listed prefix, or a short word and its separator, such as "ghp_" or "xoxb-".
func prefixOf(secret string) string {
	const maxWordBytes = 5
	for prefix := range strings.FieldsSeq(prefixes) {
		if strings.HasPrefix(secret, prefix) && len(secret) >= len(prefix)+minHiddenBytes {
			return prefix
		}
	}
	end := strings.IndexFunc(secret, func(r rune) bool { return r < 'a' || r > 'z' })
	if end < 2 || end > maxWordBytes || len(secret) <= end+minHiddenBytes || secret[end] != '_' && secret[end] != '-' {
		return ""
	}
	return secret[:end+1]
}
