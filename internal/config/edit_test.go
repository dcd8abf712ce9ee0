package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"marex/approvals"
)

func TestSaveKeepsCommentsAndLayout(t *testing.T) {
	const before = `// top
{
    "permissionLevel": "ASK", // careful
    // hosts
    "networkAllow": [
        "a.test", // first
        // about b
        "b.test",
        "c.test", // last
    ],
    "hide": ["x"], /* gone soon */
    "model": "old" // the model
}
`
	const after = `// top
{
    "permissionLevel": "ASK", // careful
    // hosts
    "networkAllow": [
        "a.test", // first
        // about b
        "c.test", // last
        "d.test",
    ], /* gone soon */
    "model": "new", // the model
    "workspaces": {
      "/shop": {
        "reveal": [".env", "b"]
      }
    }
}
`
	for _, lineEnd := range []string{"\n", "\r\n"} {
		u := newUser(t)
		u.config(strings.ReplaceAll(before, "\n", lineEnd))
		u.must(u.set(Model, "new"))
		u.must(u.file.Update(func(d *Draft) error { d.Unset("hide"); return nil }))
		u.must(u.load().GrantStore("/shop").Update(func(saved *approvals.Saved) {
			saved.NetworkAllow, saved.Here[approvals.Reveal] = []string{"a.test", "c.test", "d.test"}, []string{".env", "b"}
		}))
		if got := u.saved(); got != strings.ReplaceAll(after, "\n", lineEnd) {
			t.Errorf("got:\n%s", got)
		}
	}
}

func TestEditsLoseNoCommentWhereverItIs(t *testing.T) {
	tokens := strings.Fields(`{ "hide" : [ "a" , "b" , "c" ] , "model" : "m" , "envAllow" : null , "prices" : { "m" : { "input" : 1 } , } , }`)
	edits := [][2]string{
		{"hide", ""},
		{"hide", "b"},
		{"hide", "c,a,d"},
		{"hide", "[]"},
		{"model", ""},
		{"model", "n"},
		{"envAllow", "A,B"},
		{"prices", ""},
		{"prices", "null"},
		{"prices", `{"n": {"output": 2}}`},
		{"maxSteps", "3"},
	}
	comments := func(text string) []string {
		return slices.Sorted(slices.Values(regexp.MustCompile(`note\d+`).FindAllString(text, -1)))
	}
	rapid.Check(t, func(t *rapid.T) {
		var text string
		for i, token := range tokens {
			gap := rapid.SampledFrom([]string{"", " ", "\n\t", " // note#\n", "/* note# */", "\n// note#\n\n"}).Draw(t, "gap")
			text += token + strings.ReplaceAll(gap, "#", fmt.Sprint(i))
		}
		c, err := File("f").parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		draft, want := Draft{document: c.document}, c.settings
		for _, edit := range rapid.SliceOfN(rapid.SampledFrom(edits), 1, 4).Draw(t, "edits") {
			if name, value := edit[0], edit[1]; value == "" {
				draft.Unset(name)
				setting, _ := Find(name)
				err = setting.bind(&want).decode([]byte("null"))
			} else if err = draft.Set(name, value); err == nil {
				err = want.Set(name, value)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		saved, _ := c.document.format()
		got, err := File("f").parse(saved)
		if err != nil || !reflect.DeepEqual(got.settings, want) || !slices.Equal(comments(string(saved)), comments(text)) {
			t.Fatalf("%s\nwas saved as\n%s\n%v", text, saved, err)
		}
	})
}
