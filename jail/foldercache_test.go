package jail_test

import (
	"testing"
	"time"

	"marex/jail"
)

func TestAMoveSeesWhatHasChangedSinceTheLastOne(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		for _, name := range []string{"a/deep/plain", "b/deep/plain", "c/keys/plain", "d/deep/.NPMRC"} {
			w.write(name, "text\n")
		}
		time.Sleep(1200 * time.Millisecond) // only a folder that has settled is remembered
		w.sh("for d in a b c d; do mv $d moved; mv moved $d; done").works()

		w.write("a/deep/.env", secret)
		w.sh("mv a moved").denied(jail.RuleHidden)
		w.host("git init -q b/deep/clone; git remote add near $PWD/b/deep/clone")
		w.sh("mv b moved").denied(jail.RuleGit)
		w.host("mv c git-crypt") // which changes nothing in keys, but hides its files
		w.sh("mv git-crypt moved").denied(jail.RuleHidden)
		w.write("d/deep/.NPMRC", "_authToken="+secret)
		w.sh("mv d moved").denied(jail.RuleHidden)
	})
}
