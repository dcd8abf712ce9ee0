package jail_test

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

// An owner takes a command's connections, and reaches nothing: it greets those to the allowed port itself.
type owner struct {
	allowed uint16
	// hold, unless it is nil, delays each answer until it is closed.
	hold  chan struct{}
	mutex sync.Mutex
	asked []string
}

func (o *owner) serve(command jail.Command) jail.Command {
	command.Connect = func(c jail.Connection) {
		o.mutex.Lock()
		o.asked = append(o.asked, fmt.Sprintf("%s:%d", c.Host, c.Port))
		o.mutex.Unlock()
		if o.hold != nil {
			<-o.hold
		}
		if c.Port != o.allowed {
			return
		}
		if conn, err := c.Accept(); err == nil {
			fmt.Fprintln(conn, "the owner, for", c.Host)
			conn.Close()
		}
	}
	return command
}

func (o *owner) wantAsked(w *world, want ...string) {
	w.Helper()
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if got := slices.Compact(o.asked); !slices.Equal(got, want) {
		w.Errorf("the owner was asked for %q, want %q", got, want)
	}
	o.asked = nil
}

// dialByDNS looks the name up at the server, over UDP or TCP, and connects.
func dialByDNS(network, server, address string) error {
	resolver := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial(network, server) }}
	conn, err := (&net.Dialer{Resolver: resolver}).Dial("tcp", address)
	if err == nil {
		fmt.Println(firstLine(conn))
	}
	return err
}

func TestANameLeadsToTheOwner(t *testing.T) {
	everywhere(t, func(w *world) {
		o := &owner{allowed: 5432}
		for _, network := range []string{"udp", "tcp"} {
			for _, server := range []string{"127.77.0.53:53", "[::1]:53"} {
				ask := probeCommand(writable, "dial-by-dns", network, server, "DB.test:5432")
				w.run(o.serve(ask)).works().prints("the owner, for db.test")
				o.wantAsked(w, "db.test:5432")
				w.run(ask).denied(jail.RuleNetwork)
			}
		}
		// bash's connect blocks, and its look-up is the C library's.
		w.run(o.serve(jail.Command{Args: []string{"bash", "-c", "cat </dev/tcp/db/5432; cat </dev/tcp/db/25"}})).prints("the owner, for db\n").prints("refused")
		o.wantAsked(w, "db:5432", "db:25")
		w.run(o.serve(shell(writable, `grep ndots:0 /etc/resolv.conf; ! test -f /etc/resolv.conf || cp /etc/resolv.conf copy`))).works()
	})
}

func TestAConnectStaysInProgressUntilTheOwnerAnswers(t *testing.T) {
	testhost.Need(t, "python3")
	const script = `
import errno, select, socket
sockets = [socket.socket() for _ in range(2)]
for s, port in zip(sockets, (80, 81)):
    s.setblocking(False)
    address = socket.gethostbyname("slow.test"), port
    print(errno.errorcode[s.connect_ex(address)], errno.errorcode[s.connect_ex(address)], end=" ")
print(select.select([], sockets, [], 0)[1], flush=True)
results = []
for s in sockets:
    select.select([], [s], [])
    results.append(errno.errorcode.get(s.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)))
sockets[0].setblocking(True)
open("result", "w").write(f"{results} {sockets[0].recv(99)}")
`
	everywhere(t, func(w *world) {
		o := &owner{allowed: 80, hold: make(chan struct{})}
		process, said := w.background(o.serve(jail.Command{Args: []string{"python3", "-c", script}, Policy: writable}))
		close(o.hold)
		_, err := process.Wait()
		w.must(err)
		if said != "EINPROGRESS EALREADY EINPROGRESS EALREADY []" {
			w.Errorf("before the answer: %q", said)
		}
		// On a very slow machine the refusal comes as a reset.
		const greeted = `'] b'the owner, for slow.test\n'`
		if got := w.content("result"); got != "[None, 'ECONNREFUSED"+greeted && got != "[None, 'ECONNRESET"+greeted {
			w.Errorf("after the answer: %q", got)
		}
	})
}

func TestOnlyAPortThatTheHostServesIsPutToTheOwner(t *testing.T) {
	everywhere(t, func(w *world) {
		decoy, reached := w.decoyServer("tcp", "127.0.0.1:0")
		o := &owner{allowed: port(decoy)}
		w.run(o.serve(probeCommand(writable, "dial", "tcp", "127.0.0.1:"+w.freePort()))).prints("ECONNREFUSED")
		own := w.freePort()
		w.background(probeCommand(writable, "serve", "tcp6", "[::1]:"+own))
		w.run(o.serve(probeCommand(writable, "dial", "tcp", "127.0.0.1:"+own))).prints("ECONNREFUSED")
		o.wantAsked(w)
		w.run(o.serve(probeCommand(writable, "dial", "tcp", decoy))).works().prints("the owner, for localhost")
		o.wantAsked(w, fmt.Sprint("localhost:", port(decoy)))
		o.allowed = 0
		w.run(o.serve(probeCommand(writable, "dial", "tcp", decoy))).prints("ECONNREFUSED").expect(reached.Load() == 0, "no connection")
	})
}

func TestAScriptStopsWaitingForTheOwnerOnceTheJailServesThePort(t *testing.T) {
	everywhere(t, func(w *world) {
		decoy, _ := w.decoyServer("tcp", "127.0.0.1:"+w.freePort())
		asked := make(chan struct{}, 1)
		poll := jail.Command{Policy: writable, Args: []string{"bash", "-c", fmt.Sprintf("echo; until cat </dev/tcp/127.0.0.1/%d >answer; do :; done", port(decoy))}}
		poll.Connect = func(jail.Connection) {
			asked <- struct{}{}
			<-w.Context().Done() // nobody answers
		}
		process, _ := w.background(poll)
		<-asked
		w.background(probeCommand(writable, "serve", "tcp", decoy))
		if _, err := process.Wait(); err != nil || w.content("answer") != "from the jail\n" {
			w.Errorf("the script got %q, %v", w.content("answer"), err)
		}
	}, testhost.Native())
}

func TestAResetCrossesToTheJail(t *testing.T) {
	everywhere(t, func(w *world) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		w.must(err)
		defer listener.Close()
		go func() {
			for _, linger := range []int{-1, 0} {
				if conn, err := listener.Accept(); err == nil {
					firstLine(conn)
					_, _ = io.WriteString(conn, "partial\n")
					_ = errors.Join(conn.(*net.TCPConn).SetLinger(linger), conn.Close())
				}
			}
		}()
		number := port(listener.Addr().String())
		read := jail.Command{
			Args:   []string{"bash", "-c", fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d; echo >&3; cat <&3", number)},
			Policy: jail.Policy{HostPorts: []uint16{number}},
		}
		w.run(read).works().prints("partial")
		w.run(read).prints("partial").prints("reset by peer")
	})
}

//go:embed testdata/sockets.py
var socketCases string

// Each case prints the same in the jail as it does outside.
func TestSocketsAnswerAsTheKernelDoes(t *testing.T) {
	testhost.Need(t, "python3")
	everywhere(t, func(w *world) {
		w.write("sockets.py", socketCases)
		want := w.host("mkdir bare; cd bare; python3 ../sockets.py")
		got := w.sh("mkdir jailed; cd jailed; python3 ../sockets.py").works()
		got.expect(got.output == want, "\n"+want)
	})
}

func TestADatagramSocketConnectedToTheHostsPortSendsItNothing(t *testing.T) {
	everywhere(t, func(w *world) {
		decoy, err := net.ListenPacket("udp", "127.0.0.1:0")
		w.must(err)
		defer decoy.Close()
		w.probe("dial-datagram", decoy.LocalAddr().String()).prints("ECONNREFUSED")
		w.must(decoy.SetReadDeadline(time.Now().Add(20 * time.Millisecond)))
		if _, _, err := decoy.ReadFrom(make([]byte, 64)); err == nil {
			w.Error("the host's socket got a datagram")
		}
	})
}
