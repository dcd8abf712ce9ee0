package risk_test

import (
	"strings"
	"testing"

	"marex/risk"
)

func TestNamesSecret(t *testing.T) {
	for names, want := range map[string]bool{
		"GH_TOKEN GH_PAT PGPASSWORD MYSQL_PWD DB_PASS SENTRY_DSN X-Api-Key x-apikey Authorization X-Authentication authCode clientSecret x-tokenid Cookie": true,
		"PATH PWD OLDPWD COMPAT GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM KEYBOARD X-Team temperature":                                                        false,
	} {
		for name := range strings.FieldsSeq(names) {
			if risk.NamesSecret(name) != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
}
