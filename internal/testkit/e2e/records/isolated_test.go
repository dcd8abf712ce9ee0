package records_test

import (
	"errors"
	"maps"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

// mountSmallDisk covers one of the test's own folders with a tmpfs.
func mountSmallDisk(t *testing.T, dir string) {
	must.Do(unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m,mode=755"))
	t.Cleanup(func() { must.Do(unix.Unmount(dir, unix.MNT_DETACH)) })
}

// fillDisk takes all the free space of a folder from [mountSmallDisk].
func fillDisk(dir string) (free func()) {
	if err := os.WriteFile(dir+"/filler", make([]byte, 2<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		panic(err)
	}
	return func() { must.Do(os.Remove(dir + "/filler")) }
}

func TestACallThatCannotBeAuditedDoesNotRun(t *testing.T) {
	if !isolated(t, unix.CLONE_NEWNS) {
		return
	}
	s := e2e.New(t)
	mountSmallDisk(t, s.Home)

	free := fillDisk(s.Home)
	s.Run("run", "--", "touch", "first").Want(125).Err("no space left on device")
	free()
	s.Run("run", "--", "true").Want(0)
	before := s.Read(auditPath(s))

	// This record is longer than what is left of the log's last block, so part of it gets written.
	free = fillDisk(s.Home)
	s.Run("run", "--", "sh", "-c", "touch second #"+strings.Repeat("x", 70_000)).Want(125).Err("no space left on device")
	if s.Exists("first") || s.Exists("second") || s.Read(auditPath(s)) != before {
		t.Error("a command ran, or the log changed")
	}
	s.Run("audit", "verify").Want(0)
	free()
	s.Run("run", "--", "touch", "third").Want(0)
	s.Run("audit", "verify").Want(0).Out("records: 4")
}

func TestAFullOrReadOnlyWorkspaceDamagesNothing(t *testing.T) {
	if !isolated(t, unix.CLONE_NEWNS) {
		return
	}
	s := e2e.New(t)
	mountSmallDisk(t, s.Workspace)
	server := endpoint(t, s, scripted.Say("one"), scripted.Say("two"), scripted.Say("three"), scripted.Say("four"))
	s.Run("-p", "first").Want(0)

	// Leave the last block of the usage log too little room for another line.
	line := s.Read(".marex/usage.jsonl")
	turns := os.Getpagesize() / len(line)
	s.WriteMode(".marex/usage.jsonl", strings.Repeat(line, turns-1)+strings.Repeat(" ", os.Getpagesize()%len(line)/2)+line, 0o600)
	s.Run("usage").Want(0)
	before := files(s.Path(".marex"))
	unchanged := func() {
		t.Helper()
		if got := report(s).Turns; got != int64(turns) {
			t.Errorf("got %d turns, want %d", got, turns)
		}
		after := files(s.Path(".marex"))
		// A session that could not be saved may leave an empty file.
		maps.DeleteFunc(after, func(_, text string) bool { return text == "" })
		if !maps.Equal(after, before) {
			t.Errorf("the %d files changed, and are now %d", len(before), len(after))
		}
	}

	free := fillDisk(s.Workspace)
	s.Run("-p", "second").Want(0).Out("two").Err("the disk is full")
	unchanged()
	free()

	must.Do(unix.Mount("", s.Workspace, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	s.Run("-p", "third").Want(0).Out("three").Err("read-only file system")
	unchanged()
	must.Do(unix.Mount("", s.Workspace, "", unix.MS_REMOUNT, ""))

	s.Run("-p", "fourth", "--continue").Want(0)
	if got := report(s).Turns; got != int64(turns)+1 || !strings.Contains(server.Last().Body, "first") {
		t.Errorf("afterwards there are %d turns, and the request is %s", got, server.Last().Body)
	}
}

// strayTraffic returns the kernel's counts, for this network namespace, of all
// that is not a TCP connection to a listener in it.
func strayTraffic() map[string]int {
	counts := map[string]int{}
	lines := strings.Split(string(must.Get(os.ReadFile("/proc/self/net/snmp"))), "\n")
	for i := 0; i+1 < len(lines); i += 2 {
		names, values := strings.Fields(lines[i]), strings.Fields(lines[i+1])
		for j := 1; j < len(names); j++ {
			counts[strings.TrimSuffix(names[0], ":")+names[j]], _ = strconv.Atoi(values[j])
		}
	}
	v6, _ := os.ReadFile("/proc/self/net/snmp6") // A kernel may lack IPv6.
	for line := range strings.Lines(string(v6)) {
		fields := strings.Fields(line)
		counts[fields[0]], _ = strconv.Atoi(fields[1])
	}
	return map[string]int{
		"unroutable": counts["IpOutNoRoutes"] + counts["Ip6OutNoRoutes"],
		"refused":    counts["TcpAttemptFails"],
		"datagrams":  counts["UdpOutDatagrams"] + counts["Udp6OutDatagrams"],
	}
}

func raiseLoopback() {
	socket := must.Get(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(socket)
	request := must.Get(unix.NewIfreq("lo"))
	request.SetUint16(unix.IFF_UP)
	must.Do(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

func TestASessionConnectsOnlyToTheEndpoint(t *testing.T) {
	if !isolated(t, unix.CLONE_NEWNET) {
		return
	}
	// First see that each count moves, by trying listeners of our own.
	listener := must.Get(net.Listen("tcp4", "127.0.0.1:0"))
	_, whileDown := net.Dial("tcp4", listener.Addr().String())
	raiseLoopback()
	listener.Close()
	_, whenClosed := net.Dial("tcp4", listener.Addr().String())
	packets := must.Get(net.ListenPacket("udp4", "127.0.0.1:0"))
	defer packets.Close()
	must.Get(packets.WriteTo([]byte("x"), packets.LocalAddr()))
	before := strayTraffic()
	if want := map[string]int{"unroutable": 1, "refused": 1, "datagrams": 1}; !maps.Equal(before, want) {
		t.Fatalf("after %v and %v the counts are %v", whileDown, whenClosed, before)
	}

	for _, host := range []testhost.Host{testhost.Native(), testhost.Container()} {
		s := e2e.NewAt(t, testhost.Place{User: testhost.Self(), Host: host})
		server := endpoint(t, s, scripted.Use("Write", scripted.Args{"file_path": "a.txt", "content": "a"}),
			scripted.Bash("cat a.txt"), scripted.Say("done"), scripted.Say("done again"))
		s.Run("-p", "write a file").Want(0)
		s.Run("-p", "again", "--continue").Want(0)
		s.Run("audit", "verify").Want(0)
		get := dashboard(t, s)
		for _, page := range []string{"/", "/sessions", "/audit"} {
			if body := get(page, ""); strings.Contains(body, "://") {
				t.Errorf("%s names another site", page)
			}
		}
		if n := len(server.Requests()); n != 4 {
			t.Errorf("the endpoint got %d requests, want the conversation's 4", n)
		}
	}
	if after := strayTraffic(); !maps.Equal(after, before) {
		t.Errorf("stray traffic went from %v to %v", before, after)
	}
}
