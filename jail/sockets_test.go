package jail_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

// decoyServer listens on the host, and counts who connects.
func (w *world) decoyServer(network, address string) (string, *atomic.Int64) {
	listener, err := net.Listen(network, address)
	w.must(err)
	w.Cleanup(func() { listener.Close() })
	count := new(atomic.Int64)
	go func() { _ = greet(listener, secret, count) }()
	return listener.Addr().String(), count
}

func port(address string) uint16 { return netip.MustParseAddrPort(address).Port() }

func TestPromiseNetwork(t *testing.T) {
	everywhere(t, func(w *world) {
		decoy, reached := w.decoyServer("tcp", "127.0.0.1:0")
		for _, address := range []string{decoy, fmt.Sprintf("0.0.0.0:%d", port(decoy)), fmt.Sprintf("[::ffff:127.0.0.1]:%d", port(decoy))} {
			w.probe("dial", "tcp", address).denied(jail.RuleHostPort).prints("ECONNREFUSED")
		}
		kinds := [][3]int{{unix.AF_PACKET, unix.SOCK_RAW}, {unix.AF_VSOCK, unix.SOCK_STREAM}}
		if w.jail().Status().Mode == jail.ModeLandlock {
			kinds = append(kinds, [3]int{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP})
		}
		for _, kind := range kinds {
			o := w.syscall(unix.SYS_SOCKET, kind[:]...)
			o.expect(strings.HasSuffix(o.output, "NOSUPPORT\n") || o.output == "EPERM\n", "no support, or a container's EPERM")
		}

		// One command's server is open to the next, on loopback only.
		server, address := w.background(probeCommand(writable, "serve", "tcp", ":"+w.freePort()))
		own := fmt.Sprintf("127.0.0.1:%d", port(address))
		w.probe("dial", "tcp", own).works().prints("from the jail")
		if w.jail().Status().Mode == jail.ModeLandlock && address != own {
			w.Errorf("a server on the host's network is bound to %s", address)
		}
		w.must(w.jail().Publish(port(own)))
		conn, err := net.Dial("tcp", own)
		w.must(err)
		defer conn.Close()
		if got := firstLine(conn); got != "from the jail" {
			w.Errorf("the published port gave %q", got)
		}
		server.Kill()
		if reached.Load() != 0 {
			w.Error("the host's server was reached")
		}
		w.run(probeCommand(jail.Policy{HostPorts: []uint16{port(decoy)}}, "dial", "tcp", decoy)).works().prints(secret)
	})
}

// outwardAddress returns an address of this machine's that is not loopback.
func outwardAddress(t *testing.T) netip.Addr {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() {
			return prefix.Addr()
		}
	}
	t.Skip("this machine has only loopback")
	return netip.Addr{}
}

func TestNothingButLoopbackCanBeDialledOrBound(t *testing.T) {
	outward := outwardAddress(t).String()
	everywhere(t, func(w *world) {
		decoy, reached := w.decoyServer("tcp", outward+":0")
		samePort := jail.Policy{HostPorts: []uint16{port(decoy)}}
		for _, network := range []string{"tcp", "udp"} {
			w.run(probeCommand(samePort, "dial", network, decoy)).denied(jail.RuleNetwork).prints("ENETUNREACH")
			server, said := w.background(probeCommand(writable, "serve", network, outward+":0"))
			if server.Kill(); said != "EADDRNOTAVAIL" {
				w.Errorf("binding %s to %s gave %q", network, outward, said)
			}
		}
		if reached.Load() != 0 {
			w.Error("the host's server was reached")
		}
	})
}

func TestAPortThatTheJailGaveUpIsShutAgain(t *testing.T) {
	everywhere(t, func(w *world) {
		server, address := w.background(probeCommand(writable, "serve", "tcp", "127.0.0.1:"+w.freePort()))
		server.Kill()
		_, err := server.Wait()
		w.must(err)
		_, reached := w.decoyServer("tcp", address)
		w.probe("dial", "tcp", address).prints("ECONNREFUSED").expect(reached.Load() == 0, "no connection")
	})
}

// The socket that binds last would get the datagrams.
func TestTheJailCannotShareAPortWithTheHost(t *testing.T) {
	everywhere(t, func(w *world) {
		decoy, err := sharePort(0)
		w.must(err)
		name, err := unix.Getsockname(decoy)
		w.must(err)
		taken := strconv.Itoa(name.(*unix.SockaddrInet4).Port)
		w.probe("share-port", taken).prints("EADDRINUSE")
		w.must(unix.Close(decoy))
		w.probe("share-port", taken).works()
	}, testhost.Container())
}

func TestOnlyACommandWithAProxyReachesIt(t *testing.T) {
	everywhere(t, func(w *world) {
		proxy := strings.TrimPrefix(strings.TrimSpace(w.sh("echo $HTTPS_PROXY").works().output), "http://")
		command := probeCommand(writable, "dial", "tcp", proxy)
		w.run(command).denied(jail.RuleNetwork)
		command.Proxy = func(conn net.Conn) {
			fmt.Fprintln(conn, "from the proxy")
			conn.Close()
		}
		w.run(command).works().prints("from the proxy")
	})
}

func TestPromiseNoHostSockets(t *testing.T) {
	everywhere(t, func(w *world) {
		abstract := fmt.Sprintf("@marex-test-%d", os.Getpid())
		for _, address := range []string{w.path("host.sock"), w.outside + "/host.sock", abstract} {
			_, reached := w.decoyServer("unix", address)
			policy := jail.Policy{WriteWorkspace: true, Write: []string{w.outside}}
			w.run(probeCommand(policy, "dial", "unix", address)).prints("ECONNREFUSED").expect(reached.Load() == 0, "no connection")
		}
		w.must(os.MkdirAll(w.home+"/.marex", 0o700))
		w.decoyServer("unix", w.home+"/.marex/host.sock")
		for _, name := range []string{"host.sock", "missing.sock"} { // alike, where the jail may not look
			w.probe("dial", "unix", w.home+"/.marex/"+name).denied(jail.RuleSocket).prints("ENOENT")
		}
		w.sh("ln host.sock alias.sock").works()
		w.probe("dial", "unix", "alias.sock").denied(jail.RuleSocket)
		for _, address := range []string{"own.sock", w.jail().Status().Temp + "/own.sock", abstract + "-own"} {
			w.background(probeCommand(writable, "serve", "unix", address))
			w.probe("dial", "unix", address).works().prints("from the jail")
		}
		w.probe("pass", "alone").works().prints("passed")
		w.probe("pass", "with-datagram").works().prints("passed")
	})
}

func TestPromiseNoHostDatagrams(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, c := range []struct{ network, host, own string }{
			{"udp", "127.0.0.1:0", "0.0.0.0:0"},
			{"unixgram", w.path("host.sock"), w.path("own.sock")},
		} {
			decoy, err := net.ListenPacket(c.network, c.host)
			w.must(err)
			for _, call := range []string{"sendto", "sendmsg"} {
				w.probe("send", c.network, decoy.LocalAddr().String(), call)
				os.Remove(c.own)
				server, address := w.background(probeCommand(writable, "serve", c.network, c.own))
				w.probe("send", c.network, address, call).works()
				if result, err := server.Wait(); err != nil || result.Status != 0 {
					w.Errorf("the jail's own %s server: %v, %v", c.network, result, err)
				}
			}
			w.must(decoy.SetReadDeadline(time.Now().Add(20 * time.Millisecond)))
			if _, _, err := decoy.ReadFrom(make([]byte, 64)); err == nil {
				w.Errorf("the host's %s socket got a datagram", c.network)
			}
			decoy.Close()
		}
	})
}

func TestASocketThatLostItsAddressStaysOnLoopback(t *testing.T) {
	everywhere(t, func(w *world) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		w.must(err)
		port := listener.Addr().(*net.TCPAddr).Port
		w.must(listener.Close())
		o := w.run(probeCommand(jail.Policy{HostPorts: []uint16{uint16(port)}}, "rebind", "tcp", strconv.Itoa(port)))
		// Linux 7.3 itself refuses to listen on a socket that has tried to connect.
		o.expect(o.output == "on [127 0 0 1]\nok\n" || o.output == "EINVAL\n", "loopback, or a refusal")
		w.probe("rebind", "udp", "0").works().prints("on lo")
	}, testhost.Container())
}

// freePort returns a port that the host has free, and that its kernel will not hand out.
// One that the jail's own network picks may be in use on the host.
func (w *world) freePort() string {
	for {
		number := strconv.Itoa(10000 + rand.IntN(20000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+number); err == nil {
			w.must(listener.Close())
			return number
		}
	}
}
