package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"marex/approvals"
	"marex/internal/testkit/testhost"
	"marex/risk"
)

const testToken = "tok_canary0123456789canary"

// vault is a server that wants testToken, and the program that prints it.
type vault struct {
	address           string
	admitted, fetched atomic.Int32
	broken            atomic.Bool
}

func newVault(t *testing.T) *vault {
	testhost.Need(t, "curl")
	v := &vault{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Token") != testToken {
			http.Error(w, "anonymous"+r.Header.Get("X-Token"), http.StatusUnauthorized)
			return
		}
		v.admitted.Add(1)
		fmt.Fprintln(w, "admitted", testToken)
	}))
	t.Cleanup(server.Close)
	v.address = server.Listener.Addr().String()
	return v
}

func (v *vault) lend(optional bool) func(*setup) {
	return func(s *setup) {
		s.saved.NetworkAllow = []string{v.address}
		s.Credentials = []Credential{{
			Name: "api", Hosts: []string{v.address}, Env: "TOKEN", Source: "the vault", Optional: optional,
			Secret: func(context.Context) (string, error) {
				if v.fetched.Add(1); v.broken.Load() {
					return "", errors.New("the vault is locked")
				}
				return testToken, nil
			},
		}}
	}
}

func (v *vault) get() string {
	return `curl -sS -H "X-Token: $TOKEN" http://` + v.address + "/item?page=2"
}

func TestTheFirstUseOfACredentialAsks(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		v := newVault(t)
		r := newRig(t, risk.Auto, v.lend(false))
		twice := args{"command": v.get() + " & " + v.get() + "; wait $!"}

		if !slices.ContainsFunc(r.Tools(), func(spec Spec) bool { return strings.Contains(spec.Description, "$TOKEN") }) {
			t.Error("the model is not told of the variable")
		}
		r.answer(approvals.Answer{Feedback: "not that token"})
		r.bash("echo $TOKEN").is(Done, "tok_").lacks(testToken, redacted)
		r.medium(twice).is(Done, "not that token")
		request := r.wantAsked(approvals.KindCredential)[0]
		if shown := fmt.Sprint(request.Title(), request.Opens, request.Warnings); !strings.Contains(shown, "credential api") ||
			!strings.Contains(shown, "the vault") || !strings.Contains(shown, "GET http://"+v.address+"/item.") {
			t.Errorf("the prompt shows %s", shown)
		}
		if _, outcome := r.lastRecord(); v.admitted.Load() != 0 || outcome.Credentials != nil || outcome.Approvals[0].Subject != "api" {
			t.Errorf("%d admitted; outcome %+v", v.admitted.Load(), outcome)
		}

		for _, answer := range []approvals.Answer{yes, always} {
			r.answer(answer)
			r.medium(twice).is(Done, "admitted tok_").lacks(testToken, redacted)
			r.wantAsked(approvals.KindCredential)
		}
		r.medium(twice).is(Done, "admitted")
		if _, outcome := r.lastRecord(); !slices.Equal(outcome.Credentials, []CredentialUse{{"api", v.address, "GET", "/item", 2}}) {
			t.Errorf("outcome %+v", outcome)
		}
		r.misrated(risk.Low, toolBash, twice).is(Failed).lacks("admitted")
		if saved, _ := r.store.Load(); v.admitted.Load() != 6 || v.fetched.Load() != 1 || !slices.Equal(saved.Here[approvals.Credentials], []string{"api"}) {
			t.Errorf("%d admitted, %d fetches; saved %+v", v.admitted.Load(), v.fetched.Load(), saved)
		}
	})
}

func TestACredentialThatNobodyCanAllowIsNotFetched(t *testing.T) {
	v := newVault(t)
	newRig(t, risk.Auto, v.lend(false)).medium(args{"command": v.get()}).is(Done, "no interface", "--credential api")
	newRig(t, risk.Auto, v.lend(true)).medium(args{"command": `echo "<$TOKEN>"; ` + v.get() + " -f"}).is(Failed, "<>", "401", "--credential api")
	if v.fetched.Load() != 0 || v.admitted.Load() != 0 {
		t.Errorf("%d fetches, %d admitted", v.fetched.Load(), v.admitted.Load())
	}
}

func TestCredentialsWorkWithoutASupervisor(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		v := newVault(t)
		r := newRig(t, risk.Auto, v.lend(false))
		r.answer(yes)
		r.medium(args{"command": v.get()}).is(Done, "admitted tok_").lacks(testToken, redacted)
	}, testhost.Native().WithListener())
}

func TestAFailedFetchIsExplainedAndTriedAgain(t *testing.T) {
	v := newVault(t)
	r := newRig(t, risk.Auto, v.lend(false))
	r.answer(always)
	v.broken.Store(true)
	r.medium(args{"command": v.get()}).is(Done, "get the credential api: the vault is locked")
	v.broken.Store(false)
	r.medium(args{"command": v.get()}).is(Done, "admitted").lacks(testToken, redacted)
}

func TestAnOptionalCredentialYieldsToTheUser(t *testing.T) {
	v := newVault(t)
	r := newRig(t, risk.Auto, v.lend(true))
	r.answer(no)
	r.medium(args{"command": v.get()}).is(Done, "anonymous\n", "The user refused the use of the credential api")

	r = newRig(t, risk.Auto, v.lend(true), func(s *setup) { s.Environ, s.EnvAllow = append(s.Environ, "TOKEN=own"), []string{"TOKEN"} })
	r.answer(no)
	r.medium(args{"command": v.get()}).is(Done, "anonymousown")
	r.wantAsked()
}
