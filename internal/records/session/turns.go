package session

import (
	"io/fs"
	"time"

	"marex/internal/agent"
	"marex/internal/records/store"
)

// Turn is one thing that the user typed, and how it ended. Its texts are not yet safe for a terminal.
type Turn struct {
	ID      string
	Started time.Time
	Prompt  string
	// End is nil while the turn runs, and stays so if marex was killed.
	End *agent.Summary
	// Undone reports that the conversation was taken back to before the turn.
	Undone bool
}

// Turns returns a session's turns, and reports whether all of it was written by this user on this machine.
func Turns(s *store.Store, id string) (turns []Turn, signed bool, err error) {
	folder, err := openUnlisted(s)
	if err != nil {
		return nil, false, err
	}
	defer folder.close()
	if folder.dir == nil {
		return nil, false, fs.ErrNotExist
	}
	file, err := folder.dir.Open(id + extension)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	index := map[string]int{}
	read, err := folder.read(id, file, func(event agent.Event) {
		i, known := index[event.Turn]
		switch {
		case event.Kind == agent.TurnStart:
			index[event.Turn] = len(turns)
			turns = append(turns, Turn{ID: event.Turn, Started: event.Time, Prompt: event.Text})
		case event.Kind == agent.TurnEnd && known:
			turns[i].End = event.Summary
		case event.Kind == agent.Rewound && known:
			turns[i].Undone = true
		}
	}, agent.TurnStart, agent.TurnEnd, agent.Rewound)
	return turns, read.signed, err
}
