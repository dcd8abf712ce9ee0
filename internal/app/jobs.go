package app

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"marex/internal/config"
)

// ownerPorts returns the ports of this machine through which the key goes to the model: the endpoint's, or a proxy's.
// While the real server is down its port is free, and a command that had it would be sent the key.
func ownerPorts(cfg *config.Config) (ports []uint16) {
	addresses := []string{cfg.BaseURL}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		addresses = append(addresses, cfg.Sources.Getenv(name))
	}
	for _, address := range addresses {
		if host, port := hostAndPort(address); port != 0 && namesThisMachine(host) {
			ports = append(ports, port)
		}
	}
	return ports
}

// PublishJob shows a job's port on the host's loopback. Beyond what the runner refuses, it
// refuses the port of an endpoint that was set since the start, or whose name may lead to this machine.
func (s *Session) PublishJob(ctx context.Context, id int, port uint16) error {
	endpoint, _ := s.Endpoint() // It has its address even if it cannot be used yet.
	if host, own := hostAndPort(endpoint.BaseURL); own == port {
		if ips, err := net.DefaultResolver.LookupIP(ctx, "ip", host); err != nil || slices.ContainsFunc(ips, isLocal) {
			return fmt.Errorf("publish port %d: it is the model endpoint's, so the job would be sent your key; use another port", port)
		}
	}
	return s.Runner.PublishJob(ctx, id, port)
}

// namesThisMachine goes by the name itself and by /etc/hosts. It asks no DNS server, which would delay every start.
func namesThisMachine(host string) bool {
	offline := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }}
	ips, _ := offline.LookupIP(context.Background(), "ip", host) // a name that is not listed has none
	return strings.HasSuffix("."+host, ".localhost") || slices.ContainsFunc(ips, isLocal)
}

func isLocal(ip net.IP) bool { return ip.IsLoopback() || ip.IsUnspecified() }

// hostAndPort reads a URL, whose scheme may be missing as in HTTP_PROXY. The port is 0 if it cannot.
func hostAndPort(address string) (host string, port uint16) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		return "", 0
	}
	usual := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}
	number, _ := strconv.ParseUint(cmp.Or(parsed.Port(), usual[parsed.Scheme]), 10, 16)
	return strings.TrimSuffix(strings.ToLower(parsed.Hostname()), "."), uint16(number)
}
