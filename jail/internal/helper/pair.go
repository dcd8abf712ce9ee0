package helper

import (
	"os"
	"syscall"
)

// A pair is the two ends of a pipe or a socket. The child's lies above the numbers that it is to fill.
type pair struct{ owner, child int }

// pipe returns a pipe that the child writes to.
func pipe(flags int) (pair, error) {
	var ends [2]int
	err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC|flags)
	return newPair(ends, os.NewSyscallError("pipe2", err))
}

// newPair takes over the result of the call that made the ends.
func newPair(ends [2]int, err error) (pair, error) {
	if err != nil || ends[1] > Socket {
		return pair{ends[0], ends[1]}, err
	}
	defer syscall.Close(ends[1])
	moved, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(ends[1]), syscall.F_DUPFD_CLOEXEC, Socket+1)
	if errno != 0 {
		syscall.Close(ends[0])
		return pair{}, os.NewSyscallError("fcntl", errno)
	}
	return pair{ends[0], int(moved)}, nil
}
