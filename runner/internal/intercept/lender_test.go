package intercept

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"marex/internal/testkit/must"
)

func silent(http.ResponseWriter, *http.Request) {}

func TestEachStandInBecomesItsOwnSecret(t *testing.T) {
	eachProtocol(t, silent, func(r *rig) {
		second := newToken("second", "another-secret-for-the-same-host", "api.test")
		r.Tokens = append(r.Tokens, second)
		got := r.get("https://api.test/a%2Fb?key="+r.standIn, "X-Api-Key", second.StandIn(), "User-Agent", r.standIn)
		seen := r.last()
		r.equal("the protocol", seen.Proto, got.Proto)
		if (got.ProtoMajor == 2) != strings.HasSuffix(r.Name(), "h2") {
			r.Errorf("the client used %s", got.Proto)
		}
		r.equal("Authorization", seen.Header.Get("Authorization"), "Bearer "+secret)
		r.equal("X-Api-Key", seen.Header.Get("X-Api-Key"), "another-secret-for-the-same-host")
		r.equal("User-Agent", seen.UserAgent(), r.standIn)
		r.equal("the URL", seen.Host+seen.RequestURI, "api.test/a%2Fb?key="+r.standIn)

		for _, login := range [][2]string{{"me", "%s"}, {"%s", "x-oauth-basic"}} {
			request := r.request("https://api.test/basic")
			request.SetBasicAuth(strings.ReplaceAll(login[0], "%s", r.standIn), strings.ReplaceAll(login[1], "%s", r.standIn))
			r.send(request)
			user, password, _ := r.last().BasicAuth()
			r.equal("the login", user+":"+password, fmt.Sprintf(login[0]+":"+login[1], secret))
		}
		r.get("https://api.test/anonymous", "Authorization", "Bearer own")
		r.equal("a token of the command's own", r.last().Header.Get("Authorization"), "Bearer own")
		r.equal("the record", fmt.Sprint(r.Uses()), "[{api api.test:443 GET /a%2Fb 1} {second api.test:443 GET /a%2Fb 1} {api api.test:443 GET /basic 2}]")
	})
}

func TestTheSecretGoesToNoOtherHost(t *testing.T) {
	redirect := func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
	}
	eachProtocol(t, redirect, func(r *rig) {
		r.Tokens = append(r.Tokens, newToken("other", "the-other-hosts-secret", "intercepted.test"))
		for _, address := range []string{"https://other.test/", "https://sub.api.test/", "https://api.test:8443/", "http://other.test/", "https://intercepted.test/"} {
			got := r.get(address)
			r.equal("the header at "+address, r.last().Header.Get("Authorization"), "Bearer "+r.standIn)
			if got.TLS != nil && (got.TLS.PeerCertificates[0].CheckSignatureFrom(r.own.certificate) == nil) != strings.Contains(address, "intercepted") {
				r.Errorf("%s showed a certificate from %s", address, got.TLS.PeerCertificates[0].Issuer)
			}
			r.get("https://api.test/?to="+address, "X-Api-Key", r.standIn)
			r.equal("the header after a redirect to "+address, r.last().Header.Get("X-Api-Key"), r.standIn)
		}

		// The client names another site of the same server, in the Host header and in the handshake.
		r.transport.CloseIdleConnections()
		r.transport.TLSClientConfig.ServerName, r.transport.TLSClientConfig.InsecureSkipVerify = "other.test", true
		request := r.request("https://api.test/")
		request.Host = "other.test"
		r.send(request)
		seen := r.last()
		r.equal("the site", seen.Host+" "+seen.TLS.ServerName, "api.test api.test")

		request = r.request("https://intercepted.test/")
		request.Host = "api.test"
		r.send(request)
		r.equal("the header under the token's name", r.last().Header.Get("Authorization"), "Bearer "+r.standIn)
	})
}

func TestNothingIsSentInTheClearUnverifiedOrRefused(t *testing.T) {
	r := newRig(t, "http/1.1", silent)
	r.Tokens[0].Hosts = newToken("", secret, "api.test", "impostor.test", "127.0.0.1:80").Hosts
	wantUnsent := func(address string, status int, why string) {
		t.Helper()
		got := r.get(address)
		r.contains(got.body, why)
		if r.contains(r.noted(), why); got.StatusCode != status || r.last() != nil {
			t.Errorf("%s gave %s", address, got.Status)
		}
	}
	wantUnsent("http://api.test/", http.StatusForbidden, "never sent in the clear")
	wantUnsent("https://impostor.test/", http.StatusBadGateway, "unknown authority")
	r.get("http://127.0.0.1/")
	r.equal("the header on loopback", r.last().Header.Get("Authorization"), "Bearer "+secret)
	r.refuse()
	wantUnsent("https://api.test/", http.StatusForbidden, "the user refused")
}

func TestARefusedOptionalTokenIsLeftOut(t *testing.T) {
	r := newRig(t, "h2", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/private" {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	r.Tokens[0].Optional = true
	r.refuse()
	r.equal("the status", r.get("https://api.test/public").Status, "200 OK")
	r.equal("the header and the notes", r.last().Header.Get("Authorization")+r.noted(), "")
	r.get("https://api.test/private")
	r.contains(r.noted(), "the user refused")
}

func TestARegistrysLoginIsAddedBelowItsPath(t *testing.T) {
	r := newRig(t, "h2", silent)
	r.Tokens = append(r.Tokens, newToken("inner", "the-inner-registrys-secret", "api.test"))
	for i, below := range []string{"/npm/", "/npm/inner/"} {
		r.Tokens[i].Authorization, r.Tokens[i].Below = "Bearer "+r.Tokens[i].StandIn(), below
	}
	for address, want := range map[string]string{
		"api.test/npm/a": "Bearer " + secret, "api.test/npm/inner/a": "Bearer the-inner-registrys-secret", "api.test/else": "", "other.test/npm/a": "",
	} {
		r.get("https://"+address, "Authorization", "")
		r.equal("the header at "+address, r.last().Header.Get("Authorization"), want)
	}
	r.get("https://api.test/npm/a", "Authorization", "Bearer own")
	r.equal("a token of the command's own", r.last().Header.Get("Authorization"), "Bearer own")
}

func TestARejectedSecretIsFetchedAgainOnce(t *testing.T) {
	r := newRig(t, "h2", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "expired: short-lived-1", http.StatusUnauthorized)
	})
	fetches := 0
	r.Tokens[0].Fetch = func(context.Context) (string, error) {
		fetches++
		return fmt.Sprint("short-lived-", fetches), nil
	}
	for _, want := range []string{"1", "2", "2"} {
		r.equal("the body", r.get("https://api.test/").body, "expired: "+r.standIn+"\n")
		r.equal("the header", r.last().Header.Get("Authorization"), "Bearer short-lived-"+want)
	}
}

func TestARequestThatCannotBeRecordedIsNotSent(t *testing.T) {
	r := newRig(t, "h2", silent)
	r.equal("the first", r.get("https://api.test/first").Status, "200 OK")
	for i := 0; r.record(Use{Path: fmt.Sprint(i, strings.Repeat("&", maxPathBytes))}) == nil; {
		i++
	}
	if size := len(must.Get(json.Marshal(r.Uses()))); size > MaxRecordBytes+len(r.Uses())+1 {
		t.Errorf("the record takes %d bytes", size)
	}
	r.equal("a repeat", r.get("https://api.test/first").Status, "200 OK")
	r.last()
	if r.contains(r.get("https://api.test/over").body, "no room"); r.last() != nil {
		t.Error("it was sent")
	}
}

func TestAClientThatRejectsTheAuthorityIsNoted(t *testing.T) {
	r := newRig(t, "h2", silent)
	r.transport.TLSClientConfig.RootCAs = poolOf(r.public)
	r.equal("another host", r.get("https://other.test/").Status, "200 OK")
	if response, err := r.client.Do(r.request("https://api.test/")); err == nil {
		response.Body.Close()
		t.Fatal("the client accepted the certificate")
	}
	r.equal("the host", <-r.rejected, "api.test:443")
}
