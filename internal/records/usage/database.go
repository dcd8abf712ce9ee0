package usage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
	"golang.org/x/sys/unix"
)

const (
	databaseName = "usage.db"

	schema = `PRAGMA user_version = 1;
CREATE TABLE turns (
  time TEXT NOT NULL,
  session TEXT NOT NULL,
  model TEXT NOT NULL,
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cached_tokens INTEGER NOT NULL,
  cache_write_tokens INTEGER NOT NULL,
  latency_ms INTEGER NOT NULL,
  cost REAL,
  turn TEXT,
  unreported_replies INTEGER NOT NULL
);
CREATE UNIQUE INDEX one_row_a_turn ON turns (turn, session, model) WHERE turn IS NOT NULL`
	insertTurn = `INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	// addReply does to a row what [Turn.merge] does to a turn.
	addReply = insertTurn + ` ON CONFLICT DO UPDATE SET
  time = max(time, excluded.time),
  input_tokens = input_tokens + excluded.input_tokens,
  output_tokens = output_tokens + excluded.output_tokens,
  cached_tokens = cached_tokens + excluded.cached_tokens,
  cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens,
  latency_ms = latency_ms + excluded.latency_ms,
  cost = coalesce(cost + excluded.cost, cost, excluded.cost),
  unreported_replies = unreported_replies + excluded.unreported_replies`
	timeLayout = "2006-01-02T15:04:05.000Z"
)

// database is usage.db, opened through a descriptor that the store has vetted.
type database struct {
	file *os.File
	conn *sqlite3.Conn
	vfs  string
}

// openDatabase takes the file over, even when it fails.
func openDatabase(file *os.File) (*database, error) {
	db := &database{file: file, vfs: rand.Text()}
	vfs.Register(db.vfs, oneFile{file})
	// These are the bytes that every SQLite program locks. Holding them keeps such
	// programs from reading half a write, and us from writing under their reads.
	err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 1 << 30, Len: 512})
	if err == nil {
		// No journal is needed: a write that is cut short is never sealed.
		db.conn, err = sqlite3.Open("file:" + databaseName + "?_pragma=journal_mode(off)&vfs=" + db.vfs)
	}
	if err != nil {
		db.close()
		return nil, fmt.Errorf("open %s: %w", file.Name(), err)
	}
	return db, nil
}

func (db *database) close() {
	db.conn.Close()
	vfs.Unregister(db.vfs)
	db.file.Close()
}

// fill gives an empty database its table, and the turns that source inserts.
func (db *database) fill(source func(insert func(*Turn)) error) error {
	if err := db.conn.Exec("BEGIN; " + schema); err != nil {
		return err
	}
	stmt, _, err := db.conn.Prepare(insertTurn)
	if err != nil {
		return err
	}
	defer stmt.Close()

	// Parsing and inserting take about as long as each other, so they run side by side.
	batches := make(chan []*Turn, 4)
	var sourceErr error
	go func() {
		defer close(batches)
		var batch []*Turn
		sourceErr = source(func(turn *Turn) {
			if batch = append(batch, turn); len(batch) == 512 {
				batches <- batch
				batch = nil
			}
		})
		batches <- batch
	}()
	for batch := range batches {
		for _, turn := range batch {
			if err == nil {
				err = insert(stmt, turn)
			}
		}
	}
	if err = errors.Join(err, sourceErr); err != nil {
		return err
	}
	return db.conn.Exec("COMMIT")
}

func (db *database) add(turn *Turn) error {
	stmt, _, err := db.conn.Prepare(addReply)
	if err != nil {
		return err
	}
	defer stmt.Close()
	return insert(stmt, turn)
}

func insert(stmt *sqlite3.Stmt, turn *Turn) error {
	err := errors.Join(
		stmt.BindText(1, turn.Time.UTC().Format(timeLayout)),
		stmt.BindText(2, turn.Session),
		stmt.BindText(3, turn.Model),
		stmt.BindInt64(4, turn.Input),
		stmt.BindInt64(5, turn.Output),
		stmt.BindInt64(6, turn.Cached),
		stmt.BindInt64(7, turn.CacheWrite),
		stmt.BindInt64(8, turn.LatencyMS),
		stmt.BindNull(9),
		stmt.BindNull(10),
		stmt.BindInt64(11, turn.Unreported),
	)
	if err == nil && turn.ID != "" {
		err = stmt.BindText(10, turn.ID)
	}
	if err == nil && turn.Cost != nil {
		err = stmt.BindFloat(9, *turn.Cost)
	}
	if err != nil {
		return err
	}
	return stmt.Exec()
}

// turns calls visit for each row. The turn is valid only during the call.
func (db *database) turns(visit func(*Turn)) error {
	stmt, _, err := db.conn.Prepare(`SELECT * FROM turns`)
	if err != nil {
		return err
	}
	defer stmt.Close()
	var turn Turn
	for stmt.Step() {
		turn = Turn{
			Session:    stmt.ColumnText(1),
			Model:      stmt.ColumnText(2),
			Tokens:     Tokens{stmt.ColumnInt64(3), stmt.ColumnInt64(4), stmt.ColumnInt64(5), stmt.ColumnInt64(6)},
			LatencyMS:  stmt.ColumnInt64(7),
			Unreported: stmt.ColumnInt64(10),
		}
		if turn.Time, err = time.Parse(time.RFC3339, stmt.ColumnText(0)); err != nil {
			return err
		}
		if stmt.ColumnType(8) != sqlite3.NULL {
			turn.Cost = new(stmt.ColumnFloat(8))
		}
		visit(&turn)
	}
	return stmt.Err()
}

// oneFile is a file system for SQLite that holds the database and nothing else, so
// SQLite can open no path: not a link, and not a journal that someone has planted.
type oneFile struct{ *os.File }

func (f oneFile) Open(_ string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if flags&vfs.OPEN_MAIN_DB == 0 {
		return nil, flags, sqlite3.CANTOPEN
	}
	return f, flags, nil
}

func (oneFile) Delete(string, bool) error                   { return fs.ErrNotExist }
func (oneFile) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (oneFile) FullPathname(name string) (string, error)    { return name, nil }

func (f oneFile) Sync(vfs.SyncFlag) error { return f.File.Sync() }
func (f oneFile) Size() (int64, error)    { return f.Seek(0, io.SeekEnd) }

// The file is locked for as long as it is open, and [database.close] closes it.

func (oneFile) Close() error                                    { return nil }
func (oneFile) Lock(vfs.LockLevel) error                        { return nil }
func (oneFile) Unlock(vfs.LockLevel) error                      { return nil }
func (oneFile) CheckReservedLock() (bool, error)                { return false, nil }
func (oneFile) SectorSize() int                                 { return 4096 }
func (oneFile) DeviceCharacteristics() vfs.DeviceCharacteristic { return 0 }
