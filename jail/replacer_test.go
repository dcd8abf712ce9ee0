package jail_test

import (
	"testing"

	"marex/jail"
)

func TestAnApprovedFileIsReadWhileItIsReplaced(t *testing.T) {
	everywhere(t, func(w *world) {
		file := w.write(w.outside+"/file", "old")
		w.shWith(jail.Policy{Write: []string{file}}, "F="+file+"; T="+jail.TempName(file)+`
			for reader in 1 2 3; do (for i in $(seq 1000); do : < $F; done) & done
			for i in $(seq 1000); do echo new > $T; done; mv $T $F; wait; cat $F`).works().prints("new")
	})
}
