package session

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"marex/internal/agent"
	"marex/internal/records/store"
)

// ErrNone is wrapped by the error of [Resume] when there is no such session.
var ErrNone = errors.New("no session")

// Resume reopens the session whose id starts as given or, given "", the latest that this machine signed.
// It returns the session's events, and a notice for the user if there is anything to say.
//
// A session that is unsigned, or open in another process, is left as it is: the conversation goes on in a copy.
func Resume(s *store.Store, id string) (log *Log, past []agent.Event, notice string, err error) {
	folder, err := openFolder(s)
	if err != nil {
		return nil, nil, "", err
	}
	defer folder.close()
	if id == "" {
		id, notice, err = folder.latest()
	} else {
		id, err = folder.complete(id)
	}
	if err != nil {
		return nil, nil, "", err
	}
	file, err := folder.dir.Open(id + extension)
	if err != nil {
		return nil, nil, "", err
	}
	// The lock comes first, so that what is read is all there is.
	free := claim(file)
	read, err := folder.read(id, file, func(event agent.Event) { past = append(past, event) })
	if err == nil && read.signed && free {
		return &Log{store: s, id: id, claim: file, chain: read.chain, size: read.size}, past, notice, nil
	}
	file.Close()
	if err != nil {
		return nil, nil, "", err
	}
	log = New(s)
	log.backlog = slices.Clone(past)
	why := "is already open"
	if !read.signed {
		why = "was not signed on this machine, or has been changed since. What it says may mislead the model"
	}
	return log, past, strings.TrimSpace(fmt.Sprintf("%s Session %s %s. Going on in a copy, %s.", notice, id, why, log.id)), nil
}

// reading is what has been learnt from a session's file.
type reading struct {
	signed bool
	chain  chain
	size   int64
}

func (s *folder) read(id string, file *os.File, visit func(agent.Event), kinds ...agent.Kind) (reading, error) {
	stat, err := file.Stat()
	if err != nil {
		return reading{}, err
	}
	r := reading{chain: newChain(s.key, id), size: stat.Size()}
	if r.signed, err = scan(file, r.size, &r.chain, visit, kinds...); err != nil {
		return reading{}, fmt.Errorf("read %s: %w", file.Name(), err)
	}
	return r, nil
}

// latest returns the signed session that was written last.
func (s *folder) latest() (id, notice string, err error) {
	for _, id := range s.newestFirst() {
		info := s.describe(id)
		if info.Signed {
			return id, notice, nil
		}
		if notice == "" && (info.Turns > 0 || info.Problem != "") {
			notice = fmt.Sprintf("Session %s was passed over: it was not signed on this machine, or has been changed. --resume opens it by name.", id)
		}
	}
	return "", "", fmt.Errorf("there is %w to continue in this workspace%s", ErrNone, strings.TrimSuffix(". "+notice, ". "))
}

// complete returns the one id that starts with prefix.
func (s *folder) complete(prefix string) (string, error) {
	matches := slices.DeleteFunc(slices.Clone(s.ids), func(id string) bool { return !strings.HasPrefix(id, prefix) })
	switch {
	case slices.Contains(matches, prefix):
		return prefix, nil
	case len(matches) == 0:
		return "", fmt.Errorf("there is %w %q in this workspace: `marex sessions` lists them", ErrNone, prefix)
	case len(matches) > 1:
		return "", fmt.Errorf("%d sessions start with %q: give more of the id", len(matches), prefix)
	}
	return matches[0], nil
}
