package runner

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"marex/approvals"
	"marex/internal/testkit/testhost"
	"marex/risk"
	"marex/runner/internal/proxy"
)

func TestHostPromptHoldsTheConnection(t *testing.T) {
	testhost.Need(t, "curl")
	inBothModes(t, func(t *testing.T) {
		server := newSite(t, "served\n")
		r := newRig(t, risk.Auto, server.asUpstream)
		const fetch = "curl -fsS http://site.test/a & curl -fsS http://site.test/b; wait $!"

		r.bash(fetch).is(Failed, "site.test:80", "no interface", `"site.test" to networkAllow`).lacks("read_paths")
		r.bash("curl -fsS -K %s/other.txt http://site.test/", r.out).is(Failed, "read_paths")
		r.answer(approvals.Answer{Feedback: "work offline"})
		r.bash(fetch+"; true").is(Done, "work offline")
		r.wantAsked(approvals.KindHost)
		if _, outcome := r.lastRecord(); server.hits.Load() != 0 || !slices.Equal(outcome.Hosts, []Contact{{"site.test:80", false}}) {
			t.Errorf("%d hits; outcome %+v", server.hits.Load(), outcome)
		}

		r.answer(yes)
		r.bash(fetch).is(Done, "served\nserved\n")
		r.wantSaved(nil, nil, nil)
		r.answer(always)
		r.bash(fetch).is(Done, "served\nserved\n")
		r.wantAsked(approvals.KindHost, approvals.KindHost)
		r.wantSaved(nil, nil, []string{"site.test"})
		if _, outcome := r.lastRecord(); !outcome.Hosts[0].Allowed || outcome.Approvals[0].Remembered.Host != "site.test" {
			t.Errorf("outcome %+v", outcome)
		}
		r.bash(fetch).is(Done, "served")
		r.misrated(risk.Low, toolBash, args{"command": fetch}).is(Failed, `write_paths: ["."]`).lacks("served")
		r.wantAsked()
	})
}

func TestAHostPromptComesDownWithItsCall(t *testing.T) {
	server := newSite(t, "served")
	r := newRig(t, risk.Auto)
	ctx, interrupt := context.WithCancel(t.Context())
	r.attend(func(shown context.Context, _ approvals.Request) approvals.Answer {
		interrupt()
		<-shown.Done()
		return always
	})
	checked{t, r.Call(ctx, newCall(toolWebFetch, args{"url": server.url}), nil)}.is(Cancelled)
	r.wantSaved(nil, nil, nil)
	if server.hits.Load() != 0 {
		t.Error("the site was reached")
	}
}

func TestApprovedLoopbackPortsAreReachedDirectly(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		open, shut := newSite(t, "served"), newSite(t, "served")
		r := newRig(t, risk.Auto, func(s *setup) { s.saved.NetworkAllow = []string{open.address} })
		get := func(s *site) args {
			return args{"command": "exec 3<>/dev/tcp/" + strings.Replace(s.address, ":", "/", 1) + ` && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && cat <&3`}
		}
		r.medium(get(open)).is(Done, "served")
		r.misrated(risk.Low, toolBash, get(open)).is(Failed)
		r.medium(get(shut)).is(Failed, strings.Replace(shut.address, "127.0.0.1", "localhost", 1), "networkAllow").lacks("read_paths")
		if open.hits.Load() != 1 || shut.hits.Load() != 0 {
			t.Errorf("hits: %d and %d", open.hits.Load(), shut.hits.Load())
		}
	})
}

func TestAProgramThatIgnoresTheProxyRaisesThePrompt(t *testing.T) {
	testhost.Need(t, "curl")
	inBothModes(t, func(t *testing.T) {
		server := newSite(t, "served")
		r := newRig(t, risk.Auto)
		host := strings.Replace(server.address, "127.0.0.1", "localhost", 1)
		const fetch = "curl -fsS --noproxy '*' %s"

		r.answer(no)
		r.bash(fetch, server.url).is(Failed, "The user refused the connection to "+host)
		r.bash(fetch, "http://site.test/").is(Failed, "The user refused the connection to site.test:80")
		r.wantAsked(approvals.KindHost, approvals.KindHost)
		r.misrated(risk.Low, toolBash, args{"command": fmt.Sprintf(fetch, "http://site.test/")}).is(Failed, "no network", `write_paths: ["."]`)
		if r.wantAsked(); server.hits.Load() != 0 {
			t.Error("the server was reached")
		}

		r.answer(always)
		for range 2 {
			r.bash(fetch, server.url).is(Done, "served")
			if _, outcome := r.lastRecord(); !slices.Equal(outcome.Hosts, []Contact{{host, true}}) {
				t.Errorf("outcome %+v", outcome)
			}
		}
		r.wantAsked(approvals.KindHost)
	})
}

func TestWebTools(t *testing.T) {
	page, search := newSite(t, "a page"), newSite(t, `{"results":[{"title":"A hit","url":"http://site.test/","content":"text"}]}`)
	r := newRig(t, risk.Auto, func(s *setup) { s.SearchURL = search.url })
	r.call(toolWebSearch, args{"query": "q"}).is(Done, "A hit")
	if refused := r.call(toolWebFetch, args{"url": search.url}).is(Refused); strings.Count(refused.Content, "networkAllow") != 1 {
		t.Errorf("want the refusal once:\n%s", refused.Content)
	}
	posing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(proxy.ErrorHeader, "1")
		fmt.Fprint(w, "a page")
	}))
	defer posing.Close()
	r.answer(yes)
	r.call(toolWebFetch, args{"url": posing.URL}).is(Done, "a page")
	r.wantAsked(approvals.KindHost)
	r.call(toolWebFetch, args{"url": strings.Replace(page.url, "127.0.0.1", "localhost", 1)}).is(Done, "a page")
	r.wantAsked(approvals.KindHost)
	if intent, _ := r.lastRecord(); intent.Policy.WriteWorkspace {
		t.Error("a web tool could write")
	}
}

func TestHostDecisionsThatDialNothing(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) { s.saved.NetworkAllow = []string{"site.test"} })
	inv, err := r.newInvocation(t.Context(), Call{Name: toolBash}, Action{})
	if err != nil {
		t.Fatal(err)
	}
	defer inv.close()
	x := newExecution(inv, verdict{}, nil)
	r.answer(no)
	if err := x.allowHost(t.Context(), proxy.Target{Host: "192.168.0.9", Port: 80, Name: "site.test"}); strings.Count(fmt.Sprint(err), "site.test resolves to 192.168.0.9:80") != 1 {
		t.Errorf("a name that resolves to a private address gave %v", err)
	}
	if request := r.wantAsked(approvals.KindHost)[0]; request.Grant.Host != "192.168.0.9:80" || !strings.Contains(request.Warnings[0], "site.test") {
		t.Errorf("request %+v", request)
	}
	for i := range MaxHostPrompts {
		err = x.allowHost(t.Context(), proxy.Target{Host: fmt.Sprint("h", i, ".test"), Port: 80})
	}
	if !strings.Contains(err.Error(), "at most 256") || len(x.notes.take()) != maxHostNotes {
		t.Errorf("past the limit: %v", err)
	}
	if err := x.allowHost(t.Context(), proxy.Target{Host: "site.test", Port: 80}); err != nil {
		t.Error(err)
	}
}
