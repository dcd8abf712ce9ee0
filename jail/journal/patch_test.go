package journal

import (
	"bytes"
	"errors"
	"io"
	"math/rand"
	"slices"
	"testing"
)

func TestAPatchGivesBackTheOldFileOrFails(t *testing.T) {
	for seed := range int64(60) {
		random := rand.New(rand.NewSource(seed))
		old := make([]byte, 100_000+random.Intn(2*chunkSize))
		random.Read(old)
		at := random.Intn(len(old) - 9000)
		base := slices.Replace(slices.Clone(old), at, at+random.Intn(9000), make([]byte, random.Intn(9000))...)
		base[random.Intn(len(base))]++
		var patch, got bytes.Buffer
		must(t, writePatch(&patch, bytes.NewReader(old), bytes.NewReader(base), int64(len(old)), int64(len(base))))
		must(t, applyPatch(&got, bytes.NewReader(patch.Bytes()), bytes.NewReader(base)))
		if !bytes.Equal(got.Bytes(), old) || patch.Len() > 6*blockSize {
			t.Fatalf("seed %d: a patch of %d bytes gave %d bytes for %d", seed, patch.Len(), got.Len(), len(old))
		}
		if err := applyPatch(io.Discard, &patch, bytes.NewReader(make([]byte, len(base)))); !errors.Is(err, errWrongBase) {
			t.Fatalf("seed %d: with another base: %v", seed, err)
		}
	}
}

func FuzzPatch(f *testing.F) {
	f.Add([]byte("old"), []byte("old and more"))
	f.Fuzz(func(t *testing.T, old, base []byte) {
		_ = applyPatch(io.Discard, bytes.NewReader(old), bytes.NewReader(base)) // any bytes may pass for a patch
		var patch, got bytes.Buffer
		if writePatch(&patch, bytes.NewReader(old), bytes.NewReader(base), int64(len(old)), int64(len(base))) != nil {
			return
		}
		if err := applyPatch(&got, &patch, bytes.NewReader(base)); err != nil || !bytes.Equal(got.Bytes(), old) {
			t.Errorf("got %q, %v", got.Bytes(), err)
		}
	})
}
