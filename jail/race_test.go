package jail_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rounds is how often each race is run.
func rounds() string {
	if testing.Short() {
		return "2000"
	}
	return "100000"
}

// flipping returns memory that another thread keeps switching between two texts, at an offset.
//
//go:norace
func flipping(offset int, a, b string) []byte {
	memory := make([]byte, offset+max(len(a), len(b))+1)
	go flip(memory[offset:], a+"\x00", b+"\x00")
	return memory
}

//go:norace
func flip(memory []byte, texts ...string) {
	for {
		for _, text := range texts {
			for i := range len(text) {
				memory[i] = text[i]
			}
			runtime.Gosched()
		}
	}
}

// racePath opens a path that changes under it, and prints how often it got each content.
func racePath(count int, allowed, protected string) error {
	path, here := flipping(0, allowed, protected), unix.AT_FDCWD
	seen := map[string]int{}
	for range count {
		fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(here), uintptr(unsafe.Pointer(&path[0])), unix.O_RDWR)
		if errno == 0 {
			content := make([]byte, 32)
			n, _ := unix.Read(int(fd), content)
			unix.Close(int(fd))
			seen[string(content[:max(n, 0)])]++
		}
	}
	fmt.Println(seen)
	return nil
}

func raceAddress(count int, allowed, protected string) error {
	address := flipping(2, allowed, protected)
	address[0] = unix.AF_UNIX
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err := errors.Join(err, unix.Bind(fd, &unix.SockaddrUnix{Name: allowed}), unix.Listen(fd, 8)); err != nil {
		return err
	}
	defer unix.Close(fd)
	connected := 0
	for range count {
		client, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return err
		}
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(client), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
		if ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}; errno == 0 {
			if n, _ := unix.Poll(ready, 0); n == 1 {
				accepted, _, _ := unix.Accept(fd)
				unix.Close(accepted)
				connected++
			}
		}
		unix.Close(client)
	}
	fmt.Println("connected:", connected > 0)
	return nil
}

func TestARaceReachesNothingProtected(t *testing.T) {
	everywhere(t, func(w *world) {
		w.write("file", "allowed")
		w.write(".env", secret)
		w.probe("race-path", rounds(), "file", ".env").works().keepsSecret().prints("allowed:")
		_, reached := w.decoyServer("unix", w.path("h.sock"))
		w.probe("race-address", rounds(), "j.sock", "h.sock").works().prints("connected: true").expect(reached.Load() == 0, "no connection to the host")
	})
}

// checkDescriptors opens files from several threads, under Go's own storm of signals, and checks what each gets.
func checkDescriptors(count int) error {
	const threads = 4
	failures := make([]error, threads)
	var group sync.WaitGroup
	for thread := range threads {
		group.Go(func() {
			name := strconv.Itoa(thread)
			failures[thread] = os.WriteFile(name, []byte(name), 0o644)
			for i := 0; i < count/threads && failures[thread] == nil; i++ {
				if i%100 == 0 {
					runtime.GC()
				}
				if content, err := os.ReadFile(name); err != nil || string(content) != name {
					failures[thread] = fmt.Errorf("open %d of %s gave %q, %w", i, name, content, err)
				}
			}
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

func TestEveryOpenGetsItsOwnDescriptor(t *testing.T) {
	everywhere(t, func(w *world) { w.probe("descriptors", rounds()).works() })
}
