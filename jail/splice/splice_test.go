package splice

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
)

// joined returns the two outer ends of a splice.
func joined(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	pair := func() (outer, inner net.Conn) {
		if outer, err = net.Dial("tcp", listener.Addr().String()); err == nil {
			inner, err = listener.Accept()
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { outer.Close() })
		return outer, inner
	}
	client, a := pair()
	server, b := pair()
	go Join(a, b)
	return client, server
}

func TestAHalfCloseLeavesTheOtherWayOpen(t *testing.T) {
	client, server := joined(t)
	_, _ = io.WriteString(client, "question")
	_ = client.(*net.TCPConn).CloseWrite()
	question, err := io.ReadAll(server)
	_, _ = io.WriteString(server, "answer")
	server.Close()
	answer, err2 := io.ReadAll(client)
	if string(question)+" "+string(answer) != "question answer" || err != nil || err2 != nil {
		t.Errorf("got %q, %v and %q, %v", question, err, answer, err2)
	}
}

func TestAResetComesAfterWhatWasSent(t *testing.T) {
	for _, fromServer := range []bool{true, false} {
		reader, writer := joined(t)
		if !fromServer {
			reader, writer = writer, reader
		}
		_, _ = io.WriteString(writer, "partial")
		Reset(writer)
		if got, err := io.ReadAll(reader); string(got) != "partial" || !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

// The splice's write can be what meets the reset, and its read then sees only an end.
func TestAResetIsNotLostToAWrite(t *testing.T) {
	for range 100 {
		client, server := joined(t)
		failed := make(chan error)
		go func() {
			var err error
			for err == nil {
				_, err = client.Write(make([]byte, 64))
			}
			failed <- err
		}()
		_, _ = server.Read(make([]byte, 1))
		Reset(server)
		// Only one of the client's two calls is told. After a clean end it would be EPIPE.
		if _, err := io.ReadAll(client); !errors.Is(errors.Join(err, <-failed), syscall.ECONNRESET) {
			t.Fatalf("the read gave %v", err)
		}
	}
}
