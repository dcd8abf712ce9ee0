package approvals_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"marex/approvals"
	"marex/risk"
)

var places = approvals.Places{Home: "/home/ada", Own: []string{"/home/ada/.marex", "/home/ada/.config/marex-code"}}

func newGrants(saved approvals.Saved) (*approvals.Grants, approvals.Store) {
	store := approvals.NewMemoryStore(saved)
	return approvals.NewGrants(store, places, approvals.Bounds{}), store
}

func toolRequest(id string) approvals.Request {
	return approvals.Request{
		Kind: approvals.KindTool, Tool: "Bash", CallID: id, Level: risk.Medium,
		Grant: approvals.OfferTool("Bash", risk.Medium),
	}
}

// person answers after thinking for a while, unless the request is taken down first.
func person(think time.Duration, answer approvals.Answer) approvals.PrompterFunc {
	return func(ctx context.Context, _ approvals.Request) (approvals.Answer, error) {
		select {
		case <-time.After(think):
			return answer, nil
		case <-ctx.Done():
			return approvals.Answer{}, ctx.Err()
		}
	}
}

func TestEndings(t *testing.T) {
	broken := errors.New("broken pipe")
	late := func(answer approvals.Answer) approvals.PrompterFunc {
		return func(context.Context, approvals.Request) (approvals.Answer, error) {
			time.Sleep(61 * time.Second)
			return answer, nil
		}
	}
	failing := func(err error) approvals.PrompterFunc {
		return func(context.Context, approvals.Request) (approvals.Answer, error) {
			return approvals.Answer{Choice: approvals.Always}, err
		}
	}
	no := approvals.Answer{Feedback: "use make"}
	for name, test := range map[string]struct {
		front   approvals.Prompter
		want    approvals.Verdict
		after   time.Duration
		granted bool
	}{
		"once":            {front: person(0, approvals.Answer{Choice: approvals.Once}), want: approvals.Verdict{Ending: approvals.AllowedOnce}},
		"always":          {front: person(0, approvals.Answer{Choice: approvals.Always}), want: approvals.Verdict{Ending: approvals.AllowedAlways}, granted: true},
		"no":              {front: person(0, no), want: approvals.Verdict{Ending: approvals.Refused, Feedback: "use make"}},
		"unknown choice":  {front: person(0, approvals.Answer{Choice: 7}), want: approvals.Verdict{Ending: approvals.Refused}},
		"60 s of silence": {front: person(time.Hour, no), want: approvals.Verdict{Ending: approvals.TimedOut}, after: time.Minute},
		"a late yes":      {front: late(approvals.Answer{Choice: approvals.Always}), want: approvals.Verdict{Ending: approvals.TimedOut}, after: 61 * time.Second},
		"slow feedback":   {front: late(no), want: approvals.Verdict{Ending: approvals.Refused, Feedback: "use make"}, after: 61 * time.Second},
		"no front end":    {want: approvals.Verdict{Ending: approvals.Unattended}},
		"nobody there":    {front: failing(approvals.ErrNobody), want: approvals.Verdict{Ending: approvals.Unattended}},
		"a failure":       {front: failing(broken), want: approvals.Verdict{Ending: approvals.Unattended, Err: broken}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queue := approvals.NewQueue(0)
				if test.front != nil {
					defer queue.Attach(test.front)()
				}
				grants, _ := newGrants(approvals.Saved{})
				start := time.Now()
				request := toolRequest("")
				if test.granted {
					test.want.Remembered = request.Grant
				}
				if got := queue.Ask(t.Context(), request, grants); got != test.want || time.Since(start) != test.after {
					t.Errorf("got %+v after %v, want %+v after %v", got, time.Since(start), test.want, test.after)
				}
				if got := grants.Covers(toolRequest("")); got != test.granted {
					t.Errorf("remembered: %v", got)
				}
			})
		})
	}
	if (approvals.Verdict{}).Allowed() {
		t.Error("the zero verdict allows")
	}
}

// askAll queues a request for each id, in order, and returns their endings.
func askAll(ctx context.Context, queue *approvals.Queue, ids ...string) (wait func() []approvals.Ending) {
	grants, _ := newGrants(approvals.Saved{})
	endings := make([]approvals.Ending, len(ids))
	var group sync.WaitGroup
	for i, id := range ids {
		group.Go(func() { endings[i] = queue.Ask(ctx, toolRequest(id), grants).Ending })
		synctest.Wait()
	}
	return func() []approvals.Ending {
		group.Wait()
		return endings
	}
}

func TestRequestsAreShownOneAtATimeAndTimedFromThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, start := approvals.NewQueue(0), time.Now()
		var shown []string
		defer queue.Attach(approvals.PrompterFunc(func(ctx context.Context, request approvals.Request) (approvals.Answer, error) {
			deadline, _ := ctx.Deadline()
			shown = append(shown, request.CallID+" "+time.Since(start).String()+" "+time.Until(deadline).String())
			return person(50*time.Second, approvals.Answer{Choice: approvals.Once})(ctx, request)
		}))()
		endings := askAll(t.Context(), queue, "a", "b", "c")()
		if want := []string{"a 0s 1m0s", "b 50s 1m0s", "c 1m40s 1m0s"}; !slices.Equal(shown, want) {
			t.Errorf("shown %q, want %q", shown, want)
		}
		if !slices.Equal(endings, slices.Repeat([]approvals.Ending{approvals.AllowedOnce}, 3)) {
			t.Errorf("endings %q", endings)
		}
	})
}

func TestAlwaysSettlesWaitingRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := approvals.NewQueue(0)
		defer queue.Attach(person(time.Second, approvals.Answer{Choice: approvals.Always}))()
		if got := askAll(t.Context(), queue, "a", "b")(); !slices.Equal(got, []approvals.Ending{approvals.AllowedAlways, approvals.Granted}) {
			t.Errorf("endings %q", got)
		}
	})
}

func TestCancellingAndDetachingEndShownAndWaitingRequests(t *testing.T) {
	for _, want := range []approvals.Ending{approvals.Cancelled, approvals.Unattended} {
		synctest.Test(t, func(t *testing.T) {
			queue, start := approvals.NewQueue(0), time.Now()
			detach := queue.Attach(person(time.Second, approvals.Answer{Choice: approvals.Once}))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			wait := askAll(ctx, queue, "a", "b")
			if want == approvals.Cancelled {
				cancel()
			} else {
				detach()
			}
			if got := wait(); !slices.Equal(got, []approvals.Ending{want, want}) || time.Since(start) != 0 {
				t.Errorf("got %q after %v, want %q at once", got, time.Since(start), want)
			}
		})
	}
}

type brokenStore struct{ error }

func (s brokenStore) Load() (approvals.Saved, error) {
	return approvals.Saved{NetworkAllow: []string{"a.test"}}, s.error
}
func (s brokenStore) Update(func(*approvals.Saved)) error { return s.error }

func TestAlwaysIsOnceWhenNothingCanBeRemembered(t *testing.T) {
	queue := approvals.NewQueue(0)
	defer queue.Attach(person(0, approvals.Answer{Choice: approvals.Always}))()
	malformed := errors.New("line 3: malformed")
	grants := approvals.NewGrants(brokenStore{malformed}, places, approvals.Bounds{})

	request := approvals.Request{Kind: approvals.KindHost, Host: "a.test:443", Grant: &approvals.Grant{Host: "a.test"}}
	if got := queue.Ask(t.Context(), request, grants); got.Ending != approvals.AllowedOnce || !errors.Is(got.Err, malformed) {
		t.Errorf("with a broken store: %+v", got)
	}
	request = approvals.Request{Kind: approvals.KindProtected, Target: "/w/.env"}
	if got := queue.Ask(t.Context(), request, grants); got != (approvals.Verdict{Ending: approvals.AllowedOnce}) {
		t.Errorf("when not offered: %+v", got)
	}
}
