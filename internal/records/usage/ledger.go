package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"marex/internal/records/store"
)

const (
	sealName = "usage.seal"
	// sealVersion changes with the database's columns, so that a database with others is rebuilt.
	sealVersion = 2
)

// Record adds a reply, or a whole turn, to the workspace's usage. A zero Time means now.
func Record(s *store.Store, turn Turn) error {
	if err := record(s, turn); err != nil {
		return fmt.Errorf("record usage: %w", err)
	}
	return nil
}

func record(s *store.Store, turn Turn) error {
	if turn.Time.IsZero() {
		turn.Time = time.Now()
	}
	turn.Time = turn.Time.UTC().Truncate(time.Millisecond)
	turn.markUnreported()
	if err := turn.check(); err != nil {
		return err
	}
	text, err := json.Marshal(line{version, turn})
	if err != nil {
		return err
	}
	l, err := openLedger(s, store.Create)
	if err != nil {
		return err
	}
	defer l.close()
	db, kept := l.sealedDatabase()
	if db != nil {
		defer db.close()
	}
	if err := store.AppendLine(l.log, text); err != nil {
		return err
	}
	if db != nil && db.add(&turn) == nil {
		return l.seal(db, kept.Skipped)
	}
	if _, err := l.rebuild(); err != nil {
		return fmt.Errorf("the reply is in %s, but not in %s: %w", logName, databaseName, err)
	}
	return nil
}

// ledger is a workspace's usage files, locked against other processes.
type ledger struct {
	store  *store.Store
	dir    *store.Dir
	log    *os.File
	unlock func()
}

func openLedger(s *store.Store, access store.Access) (*ledger, error) {
	dir, err := s.Local(access)
	if err != nil {
		return nil, err
	}
	l := &ledger{store: s, dir: dir}
	if l.unlock, err = dir.Lock(); err != nil {
		dir.Close()
		return nil, err
	}
	if access == store.Create {
		l.log, err = dir.Append(logName)
	} else {
		l.log, err = dir.Open(logName)
	}
	var log stamp
	if err == nil {
		log, err = stampOf(l.log)
	}
	if log.Size > maxLog {
		err = fmt.Errorf("%s is larger than %d MiB: move it away to start a new one", l.log.Name(), maxLog>>20)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *ledger) close() {
	l.log.Close()
	l.unlock()
	l.dir.Close()
}

// stamp identifies one state of one file. No program can set a file's change time.
type stamp struct {
	Inode   uint64 `json:"inode"`
	Size    int64  `json:"size"`
	Changed int64  `json:"changed"`
}

func stampOf(file *os.File) (stamp, error) {
	var st syscall.Stat_t
	err := syscall.Fstat(int(file.Fd()), &st)
	return stamp{st.Ino, st.Size, st.Ctim.Nano()}, err
}

// seal describes both usage files as marex last left them. It is kept in the user's own
// folder, so a database that came with a repository is never handed to SQLite.
type seal struct {
	Version  int   `json:"v"`
	Log      stamp `json:"log"`
	Database stamp `json:"database"`
	Skipped  int64 `json:"skipped"`
}

func (l *ledger) describe(db *os.File, skipped int64) (seal, error) {
	log, logErr := stampOf(l.log)
	database, databaseErr := stampOf(db)
	return seal{sealVersion, log, database, skipped}, errors.Join(logErr, databaseErr)
}

// seal notes that the database now holds just what the log does.
func (l *ledger) seal(db *database, skipped int64) error {
	now, err := l.describe(db.file, skipped)
	if err != nil {
		return err
	}
	text, err := json.Marshal(now)
	if err != nil {
		return err
	}
	state, err := l.store.State(store.Create)
	if err != nil {
		return err
	}
	defer state.Close()
	return state.Replace(sealName, append(text, '\n'))
}

// sealedDatabase opens the database if neither file has changed since it was sealed, and returns nil if not.
func (l *ledger) sealedDatabase() (*database, seal) {
	var kept seal
	state, err := l.store.State(store.Existing)
	if err != nil {
		return nil, kept
	}
	defer state.Close()
	text, err := state.ReadFile(sealName, 4096)
	if err != nil || json.Unmarshal(text, &kept) != nil || l.removeSidecars() != nil {
		return nil, kept
	}
	file, err := l.dir.Update(databaseName)
	if err != nil {
		return nil, kept
	}
	if now, err := l.describe(file, kept.Skipped); err != nil || now != kept {
		file.Close()
		return nil, kept
	}
	db, _ := openDatabase(file) // One that does not open is rebuilt.
	return db, kept
}

// removeSidecars removes the files that any other SQLite program would merge into the database.
func (l *ledger) removeSidecars() error {
	for _, suffix := range [...]string{"-journal", "-wal", "-shm"} {
		if _, err := os.Lstat(l.dir.Path() + "/" + databaseName + suffix); errors.Is(err, fs.ErrNotExist) {
			continue // Removing it would fail on a read-only disk.
		}
		if err := l.dir.Remove(databaseName + suffix); err != nil {
			return err
		}
	}
	return nil
}

// turns reads the log from its start.
func (l *ledger) turns(visit func(*Turn)) (skipped int64, err error) {
	return readTurns(io.NewSectionReader(l.log, 0, maxLog+maxLine), visit)
}

// rebuild makes a new database from the log, and sums the turns up on the way.
func (l *ledger) rebuild() (*tally, error) {
	if err := errors.Join(l.dir.Remove(databaseName), l.removeSidecars()); err != nil {
		return nil, err
	}
	file, err := l.dir.Update(databaseName)
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(file)
	if err != nil {
		return nil, err
	}
	defer db.close()
	sums := newTally()
	err = db.fill(func(insert func(*Turn)) (err error) {
		sums.skipped, err = l.turns(func(turn *Turn) {
			sums.add(turn)
			insert(turn)
		})
		return err
	})
	if err != nil {
		return nil, errors.Join(err, l.dir.Remove(databaseName))
	}
	return sums, l.seal(db, sums.skipped)
}

// sumUp reads every turn of the workspace, and repairs the database where it can.
func sumUp(s *store.Store) (*tally, error) {
	l, err := openLedger(s, store.Existing)
	if errors.Is(err, fs.ErrNotExist) {
		return newTally(), nil
	}
	if err != nil {
		return nil, err
	}
	defer l.close()
	if db, kept := l.sealedDatabase(); db != nil {
		sums := newTally()
		sums.skipped = kept.Skipped
		err := db.turns(sums.add)
		db.close()
		if err == nil {
			return sums, nil
		}
	}
	// The folder may have come without its .gitignore.
	if dir, err := s.Local(store.Create); err == nil {
		dir.Close()
		if sums, err := l.rebuild(); err == nil {
			return sums, nil
		}
	}
	// The workspace is read-only or full. The log alone gives the same answer, more slowly.
	sums := newTally()
	sums.skipped, err = l.turns(sums.add)
	return sums, err
}
