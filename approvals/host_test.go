package approvals_test

import (
	"strings"
	"testing"

	"marex/approvals"
)

func host(t *testing.T, text string) approvals.Host {
	t.Helper()
	parsed, err := approvals.ParseHost(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestHostsMatchByWholeLabels(t *testing.T) {
	for _, test := range []struct{ pattern, covers, misses string }{
		{"a.test", "a.test:443 A.Test:80 a.test.:1", "xa.test:443 b.a.test:443 a.test.evil.test:443 *.a.test"},
		{"*.a.test", "b.a.test:443 c.b.a.test:80 *.b.a.test *.a.test", "a.test:443 xa.test:443 b.a.test.evil.test:443 *.test"},
		{" A.test:8443 ", "a.test:8443", "a.test:443 a.test"},
		{"*.a.test:443", "b.a.test:443", "b.a.test:80"},
		{"localhost:5432", "127.0.0.1:5432 [::1]:5432 [::ffff:127.0.0.1]:5432", "localhost:5433 127.0.0.2:5432 a.localhost:5432"},
		{"2001:db8::1", "[2001:DB8:0::1]:443", "[2001:db8::2]:443"},
		{"[2001:db8::1]", "[2001:db8::1]:443", "192.0.2.1:443"},
	} {
		for want, targets := range map[bool]string{true: test.covers, false: test.misses} {
			for target := range strings.FieldsSeq(targets) {
				if got := host(t, test.pattern).Covers(host(t, target)); got != want {
					t.Errorf("%s covers %s: %v", test.pattern, target, got)
				}
			}
		}
	}
	if (approvals.Host{}).Covers(approvals.Host{}) {
		t.Error("the zero host matches")
	}
}

func TestMalformedHosts(t *testing.T) {
	for _, text := range []string{
		"", "*", "*.", "*a.test", "a.*.test", "https://a.test", "a.test/x", "a.test:0", "a.test:65536", "a.test:", "a..test",
		"*.0.0.1", "127.1", "2130706433", "a b", "user@a.test", "bücher.test", "\u212a.test", "fe80::1%eth0", strings.Repeat("a", 254),
	} {
		if got, err := approvals.ParseHost(text); err == nil {
			t.Errorf("%q parsed as %v", text, got)
		}
	}
}

func TestWhatAlwaysRemembersOfAHost(t *testing.T) {
	grants, store := newGrants(approvals.Saved{})
	for _, address := range []string{"A.test:443", "a.test:80", "localhost:5432", "192.0.2.1:80"} {
		add(t, grants, *grants.OfferHost(host(t, address)))
	}
	wantSaved(t, store, nil, nil)
	if saved, _ := store.Load(); strings.Join(saved.Here[approvals.NetworkAllow], " ") != "a.test localhost:5432 192.0.2.1:80" {
		t.Errorf("saved %q for this workspace", saved.Here)
	}
}

func FuzzHost(f *testing.F) {
	for _, seed := range []string{"a.test", "*.a.test:443", "[::1]:80", "::ffff:192.0.2.1", "A.test.", "192.0.2.1."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := approvals.ParseHost(text)
		if err != nil {
			return
		}
		if again := host(t, parsed.String()); again != parsed || !parsed.Covers(again) {
			t.Fatalf("%q is stored as %q, which loads as %q", text, parsed, again)
		}
	})
}
