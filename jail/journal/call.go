package journal

import (
	"errors"
	"slices"
)

// CallRecorder records the changes of one command. It is safe for concurrent use.
type CallRecorder struct {
	recorder *Recorder
	// epoch counts the calls of Begin that came before the command. One that outlives its turn is a job.
	epoch int
	// found holds the state of each path when the command first touched it.
	found map[string]fingerprint
	// used lists the paths that the command has touched.
	used []*tracked
	// appended holds the first record of each file that the command has opened for appending.
	appended map[string]*tracked

	copiedFiles, copiedBytes int64
	// keptWhileFull counts the bytes of what the command deleted from a full disk.
	keptWhileFull int64
	// noRoom is set when eviction has just failed to make room for a change.
	noRoom bool
	builds buildFinder
}

// SlowWork is returned by [CallRecorder.Apply] for a change that must wait, as for a large copy.
// The caller lets go of its own locks, calls Do, and starts again from its checks.
type SlowWork struct{ Do func() }

func (*SlowWork) Error() string { return "the journal is not ready for the change" }

// KeepError is returned by [CallRecorder.Apply] for a change that would lose what cannot be kept.
type KeepError struct{ Cause error }

func (e *KeepError) Error() string { return e.Cause.Error() }

// Apply keeps what the change would lose, calls act to make it, and returns act's error. If it returns
// a [SlowWork] or a [KeepError], act was not called. With regardless set, there is no KeepError.
func (c *CallRecorder) Apply(change Change, regardless bool, act func() error) error {
	r := c.recorder
	r.mutex.Lock()
	if !r.begun || change.Path == change.Dest || c.growsLog(change) {
		r.mutex.Unlock()
		return act()
	}
	a := announcement{call: c, change: change, allowed: regardless}
	err := a.record()
	r.tree.Forget()
	if err == nil {
		a.markOverwritten()
		r.mutex.Unlock()
		err = act()
		r.mutex.Lock()
	}
	a.finish(err == nil)
	r.mutex.Unlock()
	return err
}

// growsLog reports whether a job is appending to a file yet again. Such a file is a log, and no turn's work.
func (c *CallRecorder) growsLog(change Change) bool {
	if !change.Appends || change.Empties || c.epoch == c.recorder.epoch {
		return false
	}
	first := c.appended[change.Path]
	if first == nil && c.found[change.Path].kind == Absent { // the job made it
		if i := slices.IndexFunc(c.used, func(t *tracked) bool { return t.Path == change.Path }); i >= 0 {
			first, c.appended[change.Path] = c.used[i], c.used[i]
		}
	}
	if first != nil {
		first.writer.markLog(first)
	}
	return first != nil
}

// End notes the state in which the command left what it changed, and keeps the journal within its quota.
func (c *CallRecorder) End() (Summary, error) {
	r := c.recorder
	r.mutex.Lock()
	if c.found == nil {
		r.mutex.Unlock()
		return Summary{}, nil
	}
	done := map[*turnWriter][]*tracked{}
	for _, t := range c.used {
		if i := slices.Index(t.users, c); i >= 0 {
			if t.users = slices.Delete(t.users, i, i+1); len(t.users) == 0 {
				t.writer.release(t)
				done[t.writer] = append(done[t.writer], t)
			}
		}
	}
	var err error
	for w, paths := range done {
		err = errors.Join(err, w.settle(paths))
	}
	changes := compare(r.tree, c.found, c.used, r.writer)
	c.found, c.used = nil, nil
	r.tidy(r.writers())
	overQuota := r.writer != nil && r.writer.account()
	full := r.writer != nil && spareRoom(r.writer.journal) < 0
	r.mutex.Unlock()

	tree := NewTree(r.config.Root)
	defer tree.Forget()
	summary := summarize(changes, NewIgnores(tree, r.config.Workspace))
	if overQuota && len(changes) > 0 {
		r.evict((*evictor).toQuota)
	}
	if full {
		r.evict((*evictor).offFullDisk)
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()
	if summary.Notices, r.notices = r.notices, nil; isFull(err) {
		summary.Notices, err = append(summary.Notices, noticeUnlogged), nil
	}
	return summary, err
}
