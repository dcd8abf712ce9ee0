package runner

import "net"

type fileTools struct{}

func (*fileTools) close() {}

func (f *flight) serveProxy(conn net.Conn) { conn.Close() }
