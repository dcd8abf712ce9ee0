package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail"
	"marex/runner/internal/proxy"
)

// prankBody does what its request names.
var prankBody = Body[string, []string]{Name: "marex-prank", Func: func(prank string) ([]string, error) {
	switch prank {
	case "panic":
		panic("out of luck")
	case "babble":
		for {
			fmt.Print("not a reply")
		}
	case "hang":
		time.Sleep(time.Hour)
	case "fail":
		return nil, errors.New("as asked")
	}
	return []string{prank, prank}, nil
}}

func init() { prankBody.TakeOver() }

// jailed is a workspace whose bodies run in a real jail.
type jailed struct {
	tree
	*Client
}

func newJailed(w tree) jailed {
	w.Helper()
	j, err := jail.Open(jail.Config{Workspace: w.root})
	if errors.Is(err, jail.ErrUnavailable) {
		testhost.Lacks(w.TB, "a jail: "+err.Error())
	}
	must(w, err)
	c := NewClient(j, w.root)
	w.Cleanup(func() {
		c.Close()
		must(w, j.Close())
	})
	return jailed{w, c}
}

func (j jailed) do(job Job) Output {
	j.Helper()
	output, err := j.Run(j.Context(), job)
	must(j, err)
	return output
}

func (j jailed) denies(job Job, want error) {
	j.Helper()
	if _, err := j.Run(j.Context(), job); !errors.Is(err, want) {
		j.Fatalf("got %v, want %v", err, want)
	}
}

func (j jailed) reading(name string) Job {
	return Job{Args: ReadArgs{FilePath: name}, Path: j.path(name)}
}

func TestFileToolsInTheJail(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		j := newJailed(newTree(t, "run.sh", "one\n", "linked", "one\n", "sub/.env", "KEY=one\n", "sub/.env.example", "KEY=one\n"))
		must(t, os.Chmod(j.path("run.sh"), 0o751))
		must(t, os.Link(j.path("linked"), j.path("other")))
		writable := jail.Policy{WriteWorkspace: true}

		must(t, os.Symlink("sub", j.path("link")))
		wantText(t, j.do(Job{Args: GrepArgs{Pattern: "KEY"}, Path: j.root}).Text, "sub/.env.example:1:KEY=one\n")
		wantText(t, j.do(Job{Args: GlobArgs{Pattern: "sub/*"}, Path: j.root}).Text, "sub/.env.example\n")
		wantText(t, j.do(Job{Args: ListDirArgs{}, Path: j.root}).Text, "link -> sub\nlinked\nother\nrun.sh\nsub/\n")

		hidden := j.reading("sub/.env")
		revealed := hidden
		revealed.Policy.RevealRead = []string{hidden.Path}
		wantText(t, j.do(hidden).Text, "1\t       \n")
		wantText(t, j.do(revealed).Text, "1\tKEY=one\n")
		wantText(t, j.do(hidden).Text, "1\t       \n")
		if _, err := j.Run(t.Context(), Job{Args: writing("x"), Path: hidden.Path, Policy: writable}); err == nil {
			t.Error("a hidden file was written")
		}
		j.holds("sub/.env", "KEY=one\n")
		j.holds("sub/.env", "KEY=one\n")

		before := j.stat("run.sh")
		edit := Job{Args: editing("one", "two"), Path: j.path("run.sh"), Preview: true}
		edit.Version = j.do(edit).Version
		edit.Preview = false
		j.denies(edit, fs.ErrPermission)
		j.holds("run.sh", "one\n")
		edit.Policy = writable
		wantWords(t, j.do(edit).Diff, "-one\n+two\n")
		wantText(t, j.do(j.reading("run.sh")).Text, "1\ttwo\n")
		if after := j.stat("run.sh"); after.Mode != before.Mode || after.Ino == before.Ino {
			t.Fatalf("got %+v, want a new inode like %+v", after, before)
		}

		j.do(Job{Args: writing("three"), Path: j.path("linked"), Policy: writable})
		j.holds("linked", "three")
		j.holds("other", "one\n")
		j.do(Job{Args: writing("new"), Path: j.path("a/b/c"), Policy: writable})
		j.holds("a/b/c", "new")
		_, err := j.Run(t.Context(), Job{Args: writing("new"), Path: jail.TempName(j.path("f")), Policy: writable})
		wantError(t, err, "being saved")
	})
}

func TestASearchOpensNoFIFO(t *testing.T) {
	j := newJailed(newTree(t, "file", "text\n"))
	must(t, unix.Mkfifo(j.path("pipe"), 0o600))
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer unix.Close(watch)
	_, err = unix.InotifyAddWatch(watch, j.path("pipe"), unix.IN_OPEN)
	must(t, err)
	wantText(t, j.do(Job{Args: GrepArgs{Pattern: "text"}, Path: j.root}).Text, "file:1:text\n")
	wantText(t, j.do(Job{Args: GlobArgs{Pattern: "*"}, Path: j.root}).Text, "file\npipe\n")
	if _, err := unix.Read(watch, make([]byte, 256)); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("the FIFO was opened (%v)", err)
	}
}

func TestOneApprovedFileOutside(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		j, outside := newJailed(newTree(t)), newTree(t, "f", "one", "decoy", "one")
		for _, name := range []string{"f", "new"} {
			policy := jail.Policy{Write: []string{outside.path(name)}}
			j.do(Job{Args: writing("two"), Path: outside.path(name), Policy: policy})
			outside.holds(name, "two")
			// What this does to the jail's private /tmp is of no concern.
			_, _ = j.Run(t.Context(), Job{Args: writing("two"), Path: outside.path("decoy"), Policy: policy})
		}
		outside.holds("decoy", "one")
		wantText(t, outside.run(".", ListDirArgs{}).Text, "decoy\nf\nnew\n")
	})
}

func TestWebToolsInTheJail(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		j := newJailed(newTree(t))
		server := site(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"results": [{"title": "found"}]}`) })
		allowing := proxyFor(t, server)
		wantWords(t, j.do(Job{Args: WebSearchArgs{Query: "x"}, SearchURL: server.URL, Proxy: allowing}).Text, "1. found")
		wantWords(t, j.do(Job{Args: WebFetchArgs{URL: server.URL}, Proxy: allowing}).Text, `"found"`)

		refusing := proxyFor(t)
		_, err := j.Run(t.Context(), Job{Args: WebFetchArgs{URL: server.URL}, Proxy: refusing})
		wantError(t, err, "the user said no")
		if !slices.ContainsFunc(refusing.Contacts(), func(c proxy.Contact) bool { return c.Host == "127.0.0.1" && !c.Allowed }) {
			t.Fatalf("got %v", refusing.Contacts())
		}
	})
}

func TestAWarmWorkerIsReusedAndReplaced(t *testing.T) {
	j := newJailed(newTree(t, "f", "one"))
	idle := func() *worker {
		wantText(t, j.do(j.reading("f")).Text, "1\tone\n")
		j.retiring.Stop()
		w := <-j.idle
		j.idle <- w
		return w
	}
	first := idle()
	if _, err := j.Run(t.Context(), j.reading("missing")); !errors.Is(err, fs.ErrNotExist) || idle() != first {
		t.Fatalf("the worker did not outlast the error %v", err)
	}
	first.process.Kill()
	_, _ = first.process.Wait()
	if idle() == first {
		t.Fatal("the dead worker is still in use")
	}
}

func TestAnIdleWorkerEnds(t *testing.T) {
	j := newJailed(newTree(t, "f", "one"))
	j.do(j.reading("f"))
	j.retiring.Stop()
	w := <-j.idle
	j.idle <- w
	j.retiring.Reset(0)
	_, err := w.process.Wait()
	must(t, err)
	wantText(t, j.do(j.reading("f")).Text, "1\tone\n")
}

func TestParallelAndCancelledJobsGetTheirOwnAnswers(t *testing.T) {
	j := newJailed(newTree(t, "shared", "end"))
	var group sync.WaitGroup
	for i := range 2 * warmWorkers {
		name := fmt.Sprint("f", i)
		j.put(name, name)
		group.Go(func() {
			for round := range 30 {
				ctx, cancel := context.WithCancel(t.Context())
				if round%10 == 5 {
					time.AfterFunc(time.Duration(i)*20*time.Microsecond, cancel)
				}
				if output, err := j.Run(ctx, j.reading(name)); output.Text != "1\t"+name+"\n" && !errors.Is(err, context.Canceled) {
					t.Errorf("%s gave %q, %v", name, output.Text, err)
				}
				cancel()
			}
			if _, err := j.Run(t.Context(), Job{Args: editing("end", "+end"), Path: j.path("shared"), Policy: jail.Policy{WriteWorkspace: true}}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	j.holds("shared", "++++++++end")
	if slots := len(j.idle) + len(j.empty); slots != warmWorkers {
		t.Fatalf("%d slots are left", slots)
	}
}

func TestBody(t *testing.T) {
	j := newJailed(newTree(t))
	reply, _, err := prankBody.Run(t.Context(), j.jail, jail.Command{}, "echo")
	if must(t, err); !slices.Equal(reply, []string{"echo", "echo"}) {
		t.Fatalf("got %q", reply)
	}
	for prank, words := range map[string]string{"fail": "as asked", "panic": "out of luck", "babble": "over its limit"} {
		_, _, err := prankBody.Run(t.Context(), j.jail, jail.Command{}, prank)
		wantError(t, err, words)
	}
	ctx, cancel := context.WithTimeoutCause(t.Context(), 100*time.Millisecond, TimeoutError(time.Minute))
	defer cancel()
	_, _, err = prankBody.Run(ctx, j.jail, jail.Command{}, "hang")
	wantError(t, err, "stopped after 60 seconds")
}
