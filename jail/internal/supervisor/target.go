package supervisor

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func iovecs(buffer []byte, address uint64) ([]unix.Iovec, []unix.RemoteIovec) {
	return []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}
}

// read fills the buffer from the caller's memory.
func (r *request) read(address uint64, buffer []byte) error {
	if len(buffer) == 0 {
		return nil
	}
	local, remote := iovecs(buffer, address)
	if n, _ := unix.ProcessVMReadv(r.tid(), local, remote, 0); n != len(buffer) {
		return unix.EFAULT
	}
	return nil
}

func (r *request) write(address uint64, data []byte) error {
	local, remote := iovecs(data, address)
	if n, _ := unix.ProcessVMWritev(r.tid(), local, remote, 0); n != len(data) {
		return unix.EFAULT
	}
	return nil
}

// readText reads a C string, never past the page on which it ends.
func (c *Call) readText(r *request, address uint64) (string, error) {
	const page, usual = 4096, 256
	for have := 0; have < len(c.buffer); {
		from := address + uint64(have)
		chunk := c.buffer[have:min(have+int(page-from%page), 2*have+usual, len(c.buffer))]
		if err := r.read(from, chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			text := string(c.buffer[:have+end])
			r.texts = append(r.texts, textArgument{address, text})
			return text, nil
		}
		have += len(chunk)
	}
	return "", unix.ENAMETOOLONG
}

func procPath(pid int, entry string) string { return "/proc/" + strconv.Itoa(pid) + "/" + entry }

func descriptorPath(pid, fd int) string { return procPath(pid, "fd/"+strconv.Itoa(fd)) }

func readlink(path string) (string, error) { return readlinkAt(unix.AT_FDCWD, path) }

func readlinkAt(dir int, path string) (string, error) {
	var small [256]byte
	for buffer := small[:]; ; buffer = make([]byte, 16*len(buffer)) {
		n, err := unix.Readlinkat(dir, path, buffer)
		if err != nil {
			return "", err
		}
		if n < len(buffer) {
			return string(buffer[:n]), nil
		}
	}
}

// procFolders holds the last caller's folder in /proc, and its fd/, open. Each
// name that is looked up in /proc costs about as much as a system call.
type procFolders struct {
	tid          int
	own, numbers int
}

func (p *procFolders) close() {
	if p.tid != 0 {
		unix.Close(p.own)
		unix.Close(p.numbers)
	}
	p.tid = 0
}

// onLink calls use with the link in /proc of the thread's descriptor, or with AT_FDCWD of its working folder.
func (p *procFolders) onLink(tid, fd int, use func(dir int, name string) error) (err error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	attempt := func() error {
		if fd == unix.AT_FDCWD {
			return use(p.own, "cwd")
		}
		return use(p.numbers, strconv.Itoa(fd))
	}
	if p.tid == tid && attempt() == nil { // the folders of an earlier thread with this id hold nothing
		return nil
	}
	p.close()
	if p.own, err = unix.Open(procPath(tid, ""), flags, 0); err != nil {
		return err
	}
	if p.numbers, err = unix.Openat(p.own, "fd", flags, 0); err != nil {
		unix.Close(p.own)
		return err
	}
	p.tid = tid
	return attempt()
}

// procText is the start of a file in /proc, and empty if it cannot be read.
type procText string

func readProc(path string) procText {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var buffer [4096]byte
	n, _ := unix.Read(fd, buffer[:])
	return procText(buffer[:max(n, 0)])
}

// number returns the value of a "Name: value" line that is not the first.
func (t procText) number(name string, base int) (uint64, bool) {
	_, rest, _ := strings.Cut(string(t), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	n, err := strconv.ParseUint(strings.TrimSpace(value), base, 64)
	return n, err == nil
}

// statFields returns the fields of /proc/PID/stat from the state on, or nil.
func statFields(pid int) []string {
	text := string(readProc(procPath(pid, "stat")))
	if fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:]); len(fields) > statSystemTime {
		return fields
	}
	return nil
}

// Places in the result of statFields.
const (
	statState      = 0
	statTerminal   = 4
	statUserTime   = 11
	statSystemTime = 12
)

// process returns the id of the caller's process.
func (r *request) process() int {
	if unix.Tgkill(r.tid(), r.tid(), 0) == nil { // it is the first thread, as most are
		return r.tid()
	}
	pid, _ := readProc(procPath(r.tid(), "status")).number("Tgid", 10)
	return int(pid)
}

// umaskCache spares most creations a read of /proc/PID/status, which takes as long as all the rest.
type umaskCache struct {
	everSet bool
	tid     int
	value   uint32
	until   time.Time
}

func (c *Call) noteUmask() answer {
	c.umask = umaskCache{everSet: true}
	return proceed
}

// creationMode applies the caller's umask. It drops set-user-ID and
// set-group-ID, which would lend the user's identity beyond the jail.
func (c *Call) creationMode(r *request, mode uint64) uint32 {
	umask := uint32(c.Umask)
	if c.umask.everSet {
		if now := time.Now(); c.umask.tid != r.tid() || now.After(c.umask.until) {
			value, ok := readProc(procPath(r.tid(), "status")).number("Umask", 8)
			if !ok {
				value = 0o077
			}
			c.umask = umaskCache{true, r.tid(), uint32(value), now.Add(10 * time.Millisecond)}
		}
		umask = c.umask.value
	}
	return uint32(mode) & 0o1777 &^ umask
}
