package warden

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/sockets"
	"marex/jail/internal/wire"
)

var loopback4 = [4]byte{127, 0, 0, 1}

// dialLoopback connects to a server of the jail's, in namespaces mode.
func dialLoopback(port uint16) (fd int, err error) {
	dial := func(family int, to unix.Sockaddr) {
		if fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
			return
		}
		if err = unix.Connect(fd, to); err != nil {
			unix.Close(fd)
		}
	}
	if dial(unix.AF_INET, &unix.SockaddrInet4{Addr: loopback4, Port: int(port)}); err != nil {
		dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: int(port)})
	}
	return fd, err
}

// forwardPorts stands in for a missing supervisor: it listens in the jail's
// network namespace for the command's proxy and host ports, until stop.
func (c *command) forwardPorts(start *wire.Start) (stop func(), err error) {
	var listeners []int
	stop = func() {
		for _, listener := range listeners {
			_ = unix.Shutdown(listener, unix.SHUT_RDWR) // ends accept, which closes it
		}
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(start.HostPorts))) {
		listener, _, err := c.forward(loopback4, port)
		if errors.Is(err, unix.EADDRINUSE) {
			continue // a server of the jail's has it
		} else if err != nil {
			return stop, fmt.Errorf("listen on port %d: %w", port, err)
		}
		listeners = append(listeners, listener)
	}
	if !start.Proxy {
		return stop, nil
	}
	usual := sockets.ProxyAddress
	listener, port, err := c.forward(usual.Addr().As4(), 0)
	if err != nil {
		return stop, fmt.Errorf("listen for the proxy: %w", err)
	}
	listeners = append(listeners, listener)
	for i, entry := range start.Env {
		start.Env[i] = strings.ReplaceAll(entry, usual.String(), netip.AddrPortFrom(usual.Addr(), port).String())
	}
	return stop, nil
}

func (c *command) forward(ip [4]byte, port uint16) (listener int, bound uint16, err error) {
	if listener, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return -1, 0, err
	}
	var name unix.Sockaddr
	if err = errors.Join(
		unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1), // commands may share a port of the host
		unix.Bind(listener, &unix.SockaddrInet4{Addr: ip, Port: int(port)}),
	); err == nil {
		err = unix.Listen(listener, unix.SOMAXCONN)
	}
	if err == nil {
		name, err = unix.Getsockname(listener)
	}
	at, ok := name.(*unix.SockaddrInet4)
	if !ok {
		unix.Close(listener)
		return -1, 0, err
	}
	go func() {
		defer unix.Close(listener)
		for {
			fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
			if errors.Is(err, unix.EINVAL) {
				return
			} else if err == nil {
				c.Connected(port, fd)
				unix.Close(fd)
			}
		}
	}()
	return listener, uint16(at.Port), nil
}
