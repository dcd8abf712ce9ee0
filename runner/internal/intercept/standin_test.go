package intercept

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAStandInHasTheSecretsShape(t *testing.T) {
	for secret, shape := range map[string]string{
		"ghp_" + strings.Repeat("Z", 36):          `ghp_\w{36}`,
		"github_pat_" + strings.Repeat("Z", 82):   `github_pat_\w{82}`,
		"sk-ant-api03-" + strings.Repeat("Z", 95): `sk-ant-api03-\w{95}`,
		"AKIA" + strings.Repeat("Z", 16):          `AKIA\w{16}`,
		"0123456789abcdef0123456789abcdef":        `[0-9a-f]{32}`,
		"123e4567-e89b-12d3-a456-426614174000":    `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
		"eyJhbGciOiJ9.eyJzdWIiOiIx.c2lnbmF0dXJl":  `eyJ\w{9}\.\w{12}\.\w{12}`,
		"correct-horse-battery-staple":            `[[:alnum:]]{28}`,
		"my-p@ss word":                            `[[:alnum:]]{12}`,
		"abc":                                     `[[:alnum:]]{8}`,
	} {
		if standIn := StandIn(secret); !regexp.MustCompile(`^`+shape+`$`).MatchString(standIn) || standIn == StandIn(secret) {
			t.Errorf("%s has the stand-in %s, want a new one like %s", secret, standIn, shape)
		}
	}
}

func TestAStandInShowsOnlyAPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`(ghp_|eyJ|sk-|)[!-~]{16,60}`).Draw(t, "secret")
		standIn := StandIn(secret)
		if tail := secret[len(secret)-minHiddenBytes:]; len(standIn) != len(secret) || strings.HasSuffix(standIn, tail) && strings.Trim(tail, ".") != "" {
			t.Fatalf("the stand-in is %s", standIn)
		}
	})
}
