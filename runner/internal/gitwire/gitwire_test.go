package gitwire

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var (
	zero, one = strings.Repeat("0", 40), strings.Repeat("1", 40)
	create    = zero + " " + one + " refs/heads/a"
)

func list(lines ...string) (text string) {
	for _, line := range lines {
		text += packet(line)
	}
	return text + flushPacket
}

// pushes has, for each request, what is passed on. Nothing stands for a refusal.
var pushes = map[string]string{
	flushPacket:                                        flushPacket,
	list(create + "\x00report-status\n"):               list(create + "\x00 report-status"),
	list("shallow "+one, create+"\x00 "):               list(create + "\x00 "),
	list(create+"\x00 push-options") + list("ci.skip"): list(create+"\x00 push-options") + list("ci.skip"),

	"": "", "00": "", "0001": "", "0004": "", "+004": "", "ffff": "", packet(create): "",
	list("push-cert\x00 report-status"):             "",
	list(create + "\x00 unknown"):                   "",
	list(create + "\x00 object-format=sha256"):      "",
	list(create, create):                            "",
	list(create, create+"b\x00 push-options"):       "",
	list(create, "shallow "+one):                    "",
	list(create + "/../b"):                          "",
	list(create + "\u202e"):                         "",
	list(create + ".lock"):                          "",
	list(zero + " " + one + " HEAD"):                "",
	list(create+"\x00 push-options") + list("a\nb"): "",
}

func TestReadPush(t *testing.T) {
	for request, want := range pushes {
		got := ""
		if push, err := ReadPush(strings.NewReader(request)); err == nil {
			got = push.Encode()
		}
		if got != want {
			t.Errorf("%q is passed on as %q, want %q", request, got, want)
		}
	}
}

func FuzzReadPush(f *testing.F) {
	for request := range pushes {
		f.Add(request)
	}
	f.Fuzz(func(t *testing.T, request string) {
		answer := &Answer{}
		fmt.Fprint(answer, request)
		answer.Tips()
		push, err := ReadPush(strings.NewReader(request))
		if err != nil {
			return
		}
		sent := strings.NewReader(push.Encode())
		if again, err := ReadPush(sent); err != nil || sent.Len() > 0 || !reflect.DeepEqual(again, push) {
			t.Fatalf("%+v is passed on as %+v, %v", push, again, err)
		}
		answer.Reset()
		fmt.Fprint(answer, push.Rejection("no"))
		if rejected := answer.Rejected(push); len(rejected) != len(push.Updates) {
			t.Errorf("the rejection of %+v reads as %v", push, rejected)
		}
	})
}

func TestOnlyAPackFollowsThePush(t *testing.T) {
	deletion := one + " " + zero + " refs/heads/main"
	for _, c := range [][3]string{{create, "PACKdata", "PACKdata"}, {create, list(deletion), ""}, {deletion, list(deletion), ""}} {
		client := strings.NewReader(list(c[0]) + c[1])
		push, _ := ReadPush(client)
		var got []byte
		if objects, err := push.Objects(client); err == nil {
			got, _ = io.ReadAll(objects)
		}
		if string(got) != c[2] {
			t.Errorf("%q: %q is passed on", c, got)
		}
	}
}

func TestAHookCannotPassForTheReport(t *testing.T) {
	push, _ := ReadPush(strings.NewReader(list(create + "\x00 report-status side-band-64k")))
	answer := &Answer{}
	fmt.Fprint(answer, list("\x02"+packet("ng refs/heads/a no"), "\x01"+list("unpack ok", "ok refs/heads/a")))
	if rejected := answer.Rejected(push); len(rejected) > 0 {
		t.Errorf("got %v", rejected)
	}
}

// objects plays git cat-file --batch.
type objects struct {
	bytes.Buffer
	commits map[ID]string
}

func (o *objects) Write(request []byte) (int, error) {
	id := ID(strings.TrimSpace(string(request)))
	if content, ok := o.commits[id]; ok {
		fmt.Fprintf(&o.Buffer, "%s commit %d\n%s\n", id, len(content), content)
	} else {
		fmt.Fprintf(&o.Buffer, "%s missing\n", id)
	}
	return len(request), nil
}

func commitText(date int, message string, parents ...ID) string {
	text := "tree " + one + "\n"
	for _, parent := range parents {
		text += "parent " + string(parent) + "\n"
	}
	return text + fmt.Sprintf("author A <a@example.com> %d +0000\ncommitter A <a@example.com> %[1]d +0000\n\n%s\n", date, message)
}

func TestRangesMatchTheGraphWhateverItsDates(t *testing.T) {
	for seed := range uint64(60) {
		random, store := rand.New(rand.NewPCG(seed, 0)), &objects{commits: map[ID]string{}}
		var ids []ID
		ancestors := map[ID][]ID{} // each with itself
		for i := range 14 {
			var parents, all []ID
			for range min(i, random.IntN(3)) {
				parents = append(parents, ids[random.IntN(i)])
				all = append(all, ancestors[parents[len(parents)-1]]...)
			}
			text := commitText(random.IntN(5), fmt.Sprint(i), parents...)
			id := hash("commit", text, []int{40, 64}[seed%2])
			ids, store.commits[id], ancestors[id] = append(ids, id), text, append(all, id)
		}
		history := NewHistory(store, store)
		for _, tip := range ids {
			for _, old := range ids {
				found := history.Range(tip, old)
				if want := tip != old && slices.Contains(ancestors[tip], old); found.Follows(old) != want || found.Incomplete {
					t.Fatalf("seed %d: %s follows %s: want %t, got %+v", seed, tip, old, want, found)
				}
				for _, id := range ancestors[tip] {
					if !slices.Contains(ancestors[old], id) && !slices.Contains(found.Commits, history.Commit(id)) {
						t.Fatalf("seed %d: %s..%s leaves out %s", seed, old, tip, id)
					}
				}
			}
		}
	}
}

func TestOnlyTrueParentsCount(t *testing.T) {
	old, honest := ID(one), commitText(1, "x", ID(one))
	late := strings.Replace(commitText(1, "x"), "committer", "parent "+one+"\ncommitter", 1)
	for _, c := range []struct {
		hashed, served string
		want           bool
	}{{honest, honest, true}, {commitText(1, "x"), honest, false}, {late, late, false}} {
		id := hash("commit", c.hashed, 40)
		store := &objects{commits: map[ID]string{id: c.served}}
		if NewHistory(store, store).Range(id, old).Follows(old) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func FuzzHistory(f *testing.F) {
	f.Add(commitText(1, "x", ID(one)))
	f.Add(one + " commit 3\nabc\n")
	f.Fuzz(func(t *testing.T, text string) {
		if NewHistory(io.Discard, strings.NewReader(text)).Commit(ID(one)) != nil {
			t.Error("an object was believed that has another hash")
		}
		id := hash("commit", text, 40)
		store := &objects{commits: map[ID]string{id: text}}
		if NewHistory(store, store).Range(id, ID(one)).Follows(ID(one)) && !strings.Contains(text, "\nparent "+one) {
			t.Error("a parent was invented")
		}
	})
}

func TestSignable(t *testing.T) {
	commit := commitText(1, "x", ID(one))
	for object, want := range map[string]string{
		commit: "commit", "object " + one + "\ntype commit\ntag v1\ntagger A <a> 1 +0000\n\n": "tag",
		"": "", "certificate version 0.1\n\n": "", "Pay the bearer\n" + commit: "", commit + "\x00": "",
		strings.Replace(commit, "\n\n", "\ngpgsig x\n\n", 1): "", strings.Replace(commit, "author", "other", 1): "",
	} {
		if got, _ := Signable(object); got != want {
			t.Errorf("%q is %q, want %q", object, got, want)
		}
	}
}

// requests has, for the fields of each request for ssh, its remote. Nothing stands for a refusal.
var requests = map[string]string{
	"git@host||git-upload-pack 'a/b'": "git@host:a/b", "host|2222|git-receive-pack '/a'": "ssh://host:2222/a",
	"host||sh": "", "host||git-upload-pack a": "", "host||git-upload-pack 'a'; sh 'b'": "", "host||git-upload-archive 'a'": "",
	"-oProxyCommand=x||git-upload-pack 'a'": "", "host|-1|git-upload-pack '/a'": "", "host|22|git-upload-pack 'a'": "", "host:x||git-upload-pack 'a'": "",
}

func sshRequest(fields string) string {
	return strings.ReplaceAll("|ssh|"+fields+"||/dir|", "|", "\x00")
}

func TestReadRequest(t *testing.T) {
	for fields, want := range requests {
		got := ""
		if request, err := ReadRequest(bufio.NewReader(strings.NewReader(sshRequest(fields)))); err == nil {
			got = request.Session.Remote.String()
		}
		if got != want {
			t.Errorf("%s reaches %q, want %q", fields, got, want)
		}
	}
}

func FuzzReadRequest(f *testing.F) {
	for fields := range requests {
		f.Add(sshRequest(fields))
	}
	f.Add("\x00sign\x00ssh\x00key\x00" + commitText(1, "x") + "\x00")
	f.Fuzz(func(t *testing.T, text string) {
		switch request, err := ReadRequest(bufio.NewReader(strings.NewReader(text))); {
		case err != nil:
		case request.Signature != nil:
			if object := request.Signature.Object; !strings.HasPrefix(object, "tree ") && !strings.HasPrefix(object, "object ") {
				t.Errorf("%q would be signed", object)
			}
		case strings.HasPrefix(request.Session.Remote.String(), "-") || strings.Contains(request.Session.Remote.Path, "'"):
			t.Errorf("ssh would be given %+v", request.Session)
		}
	})
}

func TestParseEndpoint(t *testing.T) {
	for line, want := range map[string]string{
		"POST /a.git/git-receive-pack": "push", "POST /a/git-upload-pack": "git", "GET /a/info/refs?service=git-receive-pack": "git",
		"GET /docs/git-receive-pack": "other", "POST /api": "other", "GET /a/../b/info/refs?service=git-upload-pack": "other",
		"PUT /a/git-receive-pack": "refused", "POST /a/git-receive-pack/": "refused", "POST /a/Git-Receive-Pack": "refused",
		"POST /a/%2567it-receive-pack": "refused", "POST /b/../a/git-receive-pack": "refused", "POST /a?service=git-receive-pack": "refused",
		"POST /a?service=%67it-receive-pack&%": "refused", "POST /a/git-receive-pack/git-upload-pack": "refused",
	} {
		method, path, _ := strings.Cut(line, " ")
		endpoint, err := ParseEndpoint(httptest.NewRequestWithContext(t.Context(), method, "https://example.com"+path, strings.NewReader(strings.TrimPrefix(method, "GET"))))
		got := "git"
		switch {
		case err != nil:
			got = "refused"
		case endpoint == nil:
			got = "other"
		case endpoint.Pushes():
			got = "push"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}
