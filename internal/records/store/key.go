package store

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"strings"
)

const (
	keyName   = "key"
	keyPrefix = "marex-key-v1:"
)

// Key is the secret that shows a record was made by this user on this machine.
type Key struct{ secret [32]byte }

// MAC returns an HMAC-SHA256 under a key derived for the purpose, so that a
// signature made for one kind of record is worthless for another.
func (k *Key) MAC(purpose string) hash.Hash {
	derive := hmac.New(sha256.New, k.secret[:])
	derive.Write([]byte(purpose))
	return hmac.New(sha256.New, derive.Sum(nil))
}

// Key returns the signing key. With [Create] it makes one if there is none; processes that
// race to do so all get the same key.
func (s *Store) Key(access Access) (*Key, error) {
	dir, err := s.own(access)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	key, err := readKey(dir)
	if access == Create && errors.Is(err, fs.ErrNotExist) {
		return makeKey(dir)
	}
	return key, err
}

func readKey(dir *Dir) (*Key, error) {
	text, err := dir.ReadFile(keyName, 256)
	if err != nil {
		return nil, err
	}
	var key Key
	digits, versioned := strings.CutPrefix(strings.TrimSpace(string(text)), keyPrefix)
	secret, err := hex.DecodeString(digits)
	if !versioned || err != nil || len(secret) != len(key.secret) {
		return nil, fmt.Errorf("the signing key %s is damaged: restore it, or remove it and lose the means to verify older records", dir.join(keyName))
	}
	copy(key.secret[:], secret)
	return &key, nil
}

func makeKey(dir *Dir) (*Key, error) {
	unlock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	if key, err := readKey(dir); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	var key Key
	rand.Read(key.secret[:])
	if err := dir.Replace(keyName, fmt.Appendf(nil, "%s%x\n", keyPrefix, key.secret)); err != nil {
		return nil, err
	}
	return &key, nil
}
