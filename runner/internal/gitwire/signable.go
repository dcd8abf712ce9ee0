package gitwire

import (
	"errors"
	"regexp"
	"strings"
	"sync"
)

var signable = sync.OnceValue(func() *regexp.Regexp {
	const (
		id     = `(?:[0-9a-f]{40}|[0-9a-f]{64})\n`
		person = `[^<>\n]*<[^<>\n]*> [0-9]+ [+-][0-9]{4}\n`
		commit = `tree ` + id + `(?:parent ` + id + `)*author ` + person + `committer ` + person +
			`(?:encoding [\w.:-]+\n|change-id \w+\n|mergetag object ` + id + `(?: .*\n)+)*`
		tag = `object ` + id + `type (?:commit|tag|tree|blob)\ntag [^\x00- ]+\ntagger ` + person
	)
	return regexp.MustCompile(`\A(?:` + commit + `|` + tag + `)\n`)
})

// Signable returns "commit" or "tag" for a well-formed one that has no signature yet. Anything else is an
// error: the user's key may also vouch for releases, mail or a push certificate.
func Signable(object string) (kind string, err error) {
	switch {
	case len(object) > MaxObjectBytes || strings.Contains(object, "\x00") || !signable().MatchString(object):
		return "", errors.New("marex signs only a well-formed commit or tag of at most 1 MiB")
	case strings.HasPrefix(object, "tree "):
		return "commit", nil
	}
	return "tag", nil
}
