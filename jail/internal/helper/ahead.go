package helper

import "sync"

var ahead struct {
	sync.Mutex
	pending Pending
}

// StartAhead starts the warden that [Next] will return, unless that has been done.
// A warden runs the same init functions as its owner, and needs none of its own.
func StartAhead() {
	ahead.Lock()
	defer ahead.Unlock()
	if ahead.pending == nil && !IsWarden() {
		ahead.pending = Start(true)
	}
}

// Next returns the warden that was started ahead, or else starts one.
func Next() Pending {
	ahead.Lock()
	defer ahead.Unlock()
	pending := ahead.pending
	if ahead.pending = nil; pending == nil {
		return Start(true)
	}
	return pending
}
