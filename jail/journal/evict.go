package journal

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// evictedName is the file that lists the names of evicted turns, a quoted name a line.
	evictedName = "evicted"
	maxEvicted  = 256 << 10
)

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// spareRoom returns how much can be written to the disk of fd before it counts as full. That is
// when less than 64 MiB is free, or on a small one a thirty-second.
func spareRoom(fd int) int64 {
	var disk unix.Statfs_t
	if unix.Fstatfs(fd, &disk) != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	free := disk.Bavail
	if os.Geteuid() == 0 {
		free = disk.Bfree
	}
	return int64(free)*disk.Bsize - min(64<<20, int64(disk.Blocks)*disk.Bsize/32)
}

func (t *Tree) diskIsFull(path string) bool {
	dir, _, err := t.At(path)
	return err == nil && spareRoom(dir) < 0
}

// roomForOld returns how much of the quota is left for earlier turns. A present turn that is larger
// than all of it takes none away from them: it is the first to go once it is old.
func roomForOld(quota, present int64) int64 {
	if present > quota {
		return quota
	}
	return quota - present
}

// stored is a turn as an evictor has measured it: one folder, or several with the same name.
type stored struct {
	name    string
	folders []string
	size    int64
	updated time.Time
	// alive is set if a recorder or a restore has one of its logs open.
	alive bool
}

// evictor removes turns from one journal.
type evictor struct {
	journal int
	ignores *Ignores
	quota   int64
	// turns holds all turns but the present one, the oldest first, and present is the size of that.
	turns   []*stored
	present int64

	// evicted counts the turns with changes that went, and pruned those that lost their generated files.
	evicted, pruned int
	newest          time.Time
	freed           int64
	why             string
}

// evict runs an evictor without the mutex, and reports whether it freed anything.
func (r *Recorder) evict(run func(*evictor)) bool {
	r.mutex.Lock()
	name, quota := r.name, r.quota
	r.mutex.Unlock()
	journal, err := r.openJournal()
	if err != nil {
		return false
	}
	defer unix.Close(journal)
	tree := NewTree(r.config.Root)
	defer tree.Forget()
	e := &evictor{journal: journal, ignores: NewIgnores(tree, r.config.Workspace), quota: quota}
	e.run(&name, run)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.notify(e.notice())
	return e.freed > 0
}

// run measures the journal, and calls choose to evict from it. The present turn, if there is one, is spared.
func (e *evictor) run(present *string, choose func(*evictor)) {
	// The folder's lock keeps restores out, and other evictors. It is not the usage file's, which changes wait for.
	folder, err := openFD(e.journal, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer unix.Close(folder)
	if lock(folder, unix.LOCK_EX|unix.LOCK_NB) != nil {
		return
	}
	names, _ := listAt(e.journal, ".")
	for _, folder := range turnNames(names) {
		e.measure(folder)
	}
	if present != nil {
		e.turns = slices.DeleteFunc(e.turns, func(turn *stored) bool {
			if turn.name == *present && (turn.name != "" || turn.alive) {
				e.present += turn.size
				return true
			}
			return false
		})
	}
	choose(e)
	if usage, err := lockUsage(e.journal); err == nil {
		defer usage.unlock()
		_ = usage.write(fieldUsed, e.present+e.total(func(*stored) bool { return true }))
	}
}

func (e *evictor) measure(folder string) {
	turn := &stored{folders: []string{folder}, size: turnOverhead, updated: startOf(folder)}
	if log, err := openAt(e.journal, folder+"/"+logName, unix.O_RDONLY); err == nil {
		turn.name, turn.alive = nameIn(log), lock(int(log.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil
		if info, err := log.Stat(); err == nil {
			turn.updated = info.ModTime()
		}
		log.Close()
	}
	// A folder whose log has no name yet may be one that a recorder is making.
	turn.alive = turn.alive || turn.name == "" && time.Since(turn.updated).Abs() < time.Second
	e.eachFile(folder, func(dir int, file string) {
		if state, _ := lookAt(dir, file); file != logName {
			turn.size += state.onDisk
		} else {
			turn.size += state.Size
		}
	})
	if n := len(e.turns); n > 0 && turn.name != "" && e.turns[n-1].name == turn.name {
		last := e.turns[n-1]
		last.folders, last.size = append(last.folders, folder), last.size+turn.size
		last.updated, last.alive = turn.updated, last.alive || turn.alive
		return
	}
	e.turns = append(e.turns, turn)
}

// nameIn returns the name in a log's first line.
func nameIn(log *os.File) string {
	head := make([]byte, 4<<10)
	n, _ := log.ReadAt(head, 0)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	header, _ := parseRecord(line)
	return header.subject
}

func (e *evictor) eachFile(folder string, visit func(dir int, file string)) {
	dir, err := openFD(e.journal, folder, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	files, _ := listAt(dir, ".")
	for _, file := range files {
		visit(dir, file)
	}
}

func (e *evictor) total(counts func(*stored) bool) (size int64) {
	for _, turn := range e.turns {
		if counts(turn) {
			size += turn.size
		}
	}
	return size
}

// toQuota evicts until the earlier turns fit. Another marex's present turn is not one of them.
func (e *evictor) toQuota() {
	e.why = "to keep the journal within undoQuotaMiB"
	old := func(turn *stored) bool { return !turn.alive }
	if lack := e.total(old) - roomForOld(e.quota, e.present); lack > 0 {
		e.free(lack, old)
	}
}

// makeRoom evicts so that size more bytes fit on the disk, if that can be done.
func (e *evictor) makeRoom(size int64) {
	e.why = "to make room on the disk"
	lack := max(size-min(spareRoom(e.journal), size), 1)
	if size <= smallFile {
		lack = size + turnOverhead // a small copy may use the reserve
	}
	if e.total(e.idle) >= lack {
		e.free(lack, e.idle)
	}
}

// offFullDisk evicts large turns until the disk is no longer full.
func (e *evictor) offFullDisk() {
	e.why = "because the disk is full"
	if spare := spareRoom(e.journal); spare < 0 {
		e.free(-spare, func(turn *stored) bool { return turn.size > smallFile && e.idle(turn) })
	}
}

// idle reports whether no command is changing the turn.
func (e *evictor) idle(turn *stored) bool {
	return !turn.alive || turn.name != "" && !slices.ContainsFunc(e.load(turn), func(part *Turn) bool { return part.Running })
}

func (e *evictor) load(turn *stored) (parts []*Turn) {
	for _, folder := range turn.folders {
		if log, err := openAt(e.journal, folder+"/"+logName, unix.O_RDONLY); err == nil {
			if part, err := load(folder, log, turn.alive); err == nil {
				parts = append(parts, part)
			}
			log.Close()
		}
	}
	return parts
}

// free takes at least lack bytes from the turns that may go, losing as little work as it can:
// first generated files, then turns that could never fit, then large turns, then any. The oldest go first.
func (e *evictor) free(lack int64, mayGo func(*stored) bool) {
	large := max(e.quota/64, 4*turnOverhead)
	for _, pass := range []struct {
		above int64
		take  func(*stored)
	}{{4 * turnOverhead, e.prune}, {e.quota, e.remove}, {large, e.remove}, {0, e.remove}} {
		for _, turn := range e.turns {
			if e.freed >= lack {
				return
			}
			if turn.size > pass.above && mayGo(turn) {
				pass.take(turn)
			}
		}
	}
}

// prune removes what a turn keeps of generated files, and the turn itself if it has nothing else.
// A small file that is ignored by its own name is more likely a setting, such as .env, and stays.
func (e *evictor) prune(turn *stored) {
	generated, others := map[string]bool{}, false
	for _, part := range e.load(turn) {
		others = others || part.Move != nil
		for _, entry := range part.Entries {
			top := e.ignores.TopOf(entry)
			goes := top != "" && (top != entry.Path || entry.Before.Kind != File || entry.Before.Size > 64<<10)
			others = others || !goes && entry.Changed()
			for _, content := range [...]Content{entry.Before.Content, entry.After.Content} {
				for _, name := range [...]string{content.name(), content.patchName()} {
					if was, ok := generated[part.Dir+"/"+name]; content != 0 {
						generated[part.Dir+"/"+name] = goes && (was || !ok)
					}
				}
			}
		}
	}
	if !others {
		e.remove(turn)
		return
	}
	before := e.freed
	for file, goes := range generated {
		if !goes {
			continue
		}
		if state, _ := lookAt(e.journal, file); unix.Unlinkat(e.journal, file, 0) == nil {
			turn.size, e.freed = turn.size-state.onDisk, e.freed+state.onDisk
		}
	}
	if e.freed > before {
		e.pruned++
	}
}

// remove deletes a turn. Each log goes first, so that half a turn is never offered.
func (e *evictor) remove(turn *stored) {
	changed := slices.ContainsFunc(e.load(turn), (*Turn).Changed)
	for _, folder := range turn.folders {
		_ = unix.Unlinkat(e.journal, folder+"/"+logName, 0)
	}
	for _, folder := range turn.folders {
		e.eachFile(folder, func(dir int, file string) { _ = unix.Unlinkat(dir, file, 0) })
		_ = unix.Unlinkat(e.journal, folder, unix.AT_REMOVEDIR)
	}
	e.freed, turn.size = e.freed+turn.size, 0
	if !changed {
		return
	}
	if e.evicted++; startOf(turn.folders[0]).After(e.newest) {
		e.newest = startOf(turn.folders[0])
	}
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND
	if list, _ := lookAt(e.journal, evictedName); list.Size > maxEvicted {
		flags |= unix.O_TRUNC
	}
	if list, err := openAt(e.journal, evictedName, flags); err == nil {
		_, _ = list.WriteString(strconv.Quote(turn.name) + "\n") // it only improves a message
		list.Close()
	}
}

func (e *evictor) notice() string {
	var lost []string
	if when := e.newest.Format(time.DateTime); e.evicted == 1 {
		lost = append(lost, "the turn of "+when)
	} else if e.evicted > 1 {
		lost = append(lost, fmt.Sprintf("%d turns, the newest of %s,", e.evicted, when))
	}
	if e.pruned > 0 {
		lost = append(lost, "its copies of ignored files from earlier turns")
	}
	if len(lost) == 0 {
		return ""
	}
	return fmt.Sprintf("Undo evicted %s %s.", strings.Join(lost, " and "), e.why)
}

// Evicted returns the names of the turns that have been evicted from the journal at dir.
func Evicted(dir string) (names []string) {
	list, _ := os.ReadFile(filepath.Join(dir, evictedName))
	for line := range strings.Lines(string(list)) {
		if name, err := strconv.Unquote(strings.TrimSpace(line)); err == nil {
			names = append(names, name)
		}
	}
	return names
}
