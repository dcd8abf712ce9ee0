package risk

import (
	"regexp"
	"strings"
	"sync"
)

var secretName = sync.OnceValues(func() (wordStart, secret *regexp.Regexp) {
	return regexp.MustCompile(`([a-z])([A-Z])`), regexp.MustCompile(
		`SECRET|PASSW|PASSPHRASE|TOKEN(?:[^I]|ID|$)|COOKIE|CREDENTIAL|SIGNATURE|.PWD$|` +
			`(?:(?:^|[^A-Z])PAT|KEY|PAS|AUTH|AUTHORIZATION|AUTHENTICATION|DSN|JWT|WEBHOOK)S?(?:[^A-Z]|$)`)
})

// NamesSecret reports whether the name of a variable, a header or a JSON member says that its value is a secret.
func NamesSecret(name string) bool {
	wordStart, secret := secretName()
	return name != "OLDPWD" && secret.MatchString(strings.ToUpper(wordStart.ReplaceAllString(name, "${1}_$2")))
}
