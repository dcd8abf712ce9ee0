"""Prints what the kernel answers to less common uses of sockets. Every address is one that this script bound."""
import errno, os, re, socket, struct
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOL_SOCKET, SO_REUSEPORT


def case(function):
    try:
        result = function()
    except OSError as error:
        result = errno.errorcode.get(error.errno, error)
    print(function.__name__, result)


def udp(family=AF_INET, at=None):
    s = socket.socket(family, SOCK_DGRAM)
    s.settimeout(60)
    if at:
        s.bind(at)
    return s


def vacant():
    """Returns an address that is bound, and takes no datagram. Its socket must stay open."""
    s = udp(at=("127.0.0.1", 0))
    s.connect(s.getsockname())
    return s, s.getsockname()


@case
def ipv6_datagrams():
    server, connected = udp(AF_INET6, ("::1", 0)), udp(AF_INET6)
    connected.connect(server.getsockname())
    connected.send(b"one")
    udp(AF_INET6).sendto(b"two", server.getsockname())
    return [(data, sender[0]) for data, sender in (server.recvfrom(9), server.recvfrom(9))]


@case
def closed_port_refuses():
    keep, address = vacant()
    client = udp()
    client.connect(address)
    return udp().sendto(b"lost", address), client.send(b"lost"), client.recv(9)


@case
def client_before_server():
    first = socket.create_server(("127.0.0.1", 0))  # only to find a number
    client = udp()
    client.connect(first.getsockname())
    server = udp(at=first.getsockname())
    client.send(b"late")
    return client.getpeername() == server.getsockname(), server.recv(9)


@case
def shared_port():
    results = []
    for kind in socket.SOCK_STREAM, SOCK_DGRAM:
        address, sockets = ("127.0.0.1", 0), [socket.socket(type=kind) for _ in range(3)]
        for s in sockets:
            s.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1)
            s.bind(address)
            address = s.getsockname()
            results.append(s.getsockopt(SOL_SOCKET, SO_REUSEPORT))
    return results


@case
def control_messages():
    results = []
    for family, host, level, ask, kind in (
        (AF_INET6, "::1", socket.IPPROTO_IPV6, socket.IPV6_RECVHOPLIMIT, socket.IPV6_HOPLIMIT),
        (AF_INET6, "::1", socket.IPPROTO_IPV6, socket.IPV6_RECVTCLASS, socket.IPV6_TCLASS),
        (AF_INET, "127.0.0.1", socket.IPPROTO_IP, 12, socket.IP_TTL),  # IP_RECVTTL
    ):
        s = udp(family, (host, 0))
        s.setsockopt(level, ask, 1)
        s.sendmsg([b"x"], [(level, kind, struct.pack("i", 8))], 0, s.getsockname())
        results.append(s.recvmsg(1, 64)[1])
    return results


@case
def another_users_credentials():
    receiver = socket.socket(AF_UNIX, SOCK_DGRAM)
    receiver.bind("credentials")
    if os.getuid() == 0:  # root may, outside the jail
        return None
    forged = struct.pack("3i", os.getpid(), os.getuid() + 1, os.getgid())
    try:
        socket.socket(AF_UNIX, SOCK_DGRAM).sendmsg([b"x"], [(SOL_SOCKET, socket.SCM_CREDENTIALS, forged)], 0, "credentials")
    except OSError:
        return "refused"


@case
def autobind():
    server, client = socket.socket(AF_UNIX), socket.socket(AF_UNIX)
    server.bind("")
    server.listen()
    client.connect(server.getsockname())
    return bool(re.fullmatch(b"\0[0-9a-f]{5}", server.getsockname()))


@case
def relative_names():
    os.mkdir("sub")
    names = []
    for name in "plain", "./dotted", "sub/deeper":
        s = socket.socket(AF_UNIX)
        s.bind(name)
        s.listen()
        socket.socket(AF_UNIX).connect(os.path.abspath(name))
        names.append(s.getsockname())
    return names
