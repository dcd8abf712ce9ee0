package toolchain

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestScannerPatternsKeepTheirWords(t *testing.T) {
	for _, pattern := range []string{
		`(A3T[A-Z0-9]|AKIA|AGPA)[A-Z0-9]{16}`, `password\s*=\s*.+`, `BEGIN RSA PRIVATE KEY`, `[abcdef0123456789]{32,128}`, `[][:alpha:]0123456789]`,
	} {
		if got := withoutLiterals(pattern); got != pattern {
			t.Errorf("%s became %s", pattern, got)
		}
	}
}

func TestALiteralSecretStillMatchesButIsNotShown(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune(`abcxyzABCXYZ0189_-/+=.$*([\é`)
	for range 300 {
		secret := []rune{'7'}
		for range 6 + random.IntN(30) {
			secret = append(secret, alphabet[random.IntN(len(alphabet))])
		}
		widened := withoutLiterals("key=(" + regexp.QuoteMeta(string(secret)) + ")")
		if !regexp.MustCompile("^"+widened+"$").MatchString("key="+string(secret)) || strings.Contains(widened, "7") {
			t.Fatalf("%s became %s", string(secret), widened)
		}
	}
}

func FuzzWithoutLiterals(f *testing.F) {
	f.Add(`a[b]{2}decoy1234\.x?`, "abbdecoy1234.")
	// Go reads these otherwise than grep does.
	differs := regexp.MustCompile(`\(\?|\\[\w\s]|\[.*[\\\[]|[^ -~]`)
	f.Fuzz(func(t *testing.T, pattern, text string) {
		widened := withoutLiterals(pattern)
		if matched, _ := regexp.MatchString(pattern, text); matched && !differs.MatchString(pattern) {
			if matches, _ := regexp.MatchString(widened, text); !matches {
				t.Fatalf("%s became %s, which misses %q", pattern, widened, text)
			}
		}
	})
}
