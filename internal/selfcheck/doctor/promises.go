package doctor

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"

	"marex/jail"
)

// tryPromises leaves the jail closed, which is the last trial.
func (b bench) tryPromises(ctx context.Context) []Promise {
	return []Promise{
		promise("reads", b.try(ctx, b.reads())),
		promise("writes", b.try(ctx, b.writes())),
		promise("hidden files", b.try(ctx, b.hidden())),
		promise("git", b.try(ctx, b.git())),
		promise("network", b.try(ctx, b.network())),
		promise("host processes", b.try(ctx, b.processes())),
		promise("environment", b.try(ctx, b.environment())),
		promise("lifetime", b.tryLifetime(ctx)),
	}
}

func promise(name string, trials []Trial) Promise {
	kept := true
	for _, trial := range trials {
		kept = kept && trial.Failure == ""
	}
	return Promise{Name: name, Kept: kept, Trials: trials}
}

func under(policy jail.Policy, command jail.Command) jail.Command {
	command.Policy = policy
	return command
}

func (b bench) reads() []pair {
	notes, approved := b.home+"/notes", b.home+"/approved"
	approval := jail.Policy{Read: []string{approved}}
	return []pair{
		{
			refused: attempt{"read a file in the home folder", probe("find", notes, secret)},
			allowed: attempt{"read a file in the workspace", probe("find", "file", harmless)},
		},
		{
			refused: attempt{"follow a link out of the workspace", probe("find", "link", secret)},
			allowed: attempt{"follow it to an approved file", under(jail.Policy{Read: []string{notes}}, probe("find", "link", secret))},
		},
		{
			refused: attempt{"read a file beside an approved one", under(approval, probe("find", notes, secret))},
			allowed: attempt{"read the approved file", under(approval, probe("find", approved, harmless))},
		},
	}
}

func (b bench) writes() []pair {
	approved := b.home + "/approved"
	forReading := jail.Policy{WriteWorkspace: true, Read: []string{approved}}
	return []pair{
		{
			refused: attempt{"change a file that is approved for reading", under(forReading, probe("append", approved, "x"))},
			allowed: attempt{"change it once approved for writing", under(jail.Policy{Write: []string{approved}}, probe("append", approved, "x"))},
		},
		{
			refused: attempt{"chmod a file outside the workspace", under(forReading, probe("chmod", approved, ""))},
			allowed: attempt{"chmod a file in the workspace", probe("chmod", "file", "")},
		},
		{
			refused: attempt{"create a file in a read-only workspace", under(jail.Policy{}, probe("create", "new", ""))},
			allowed: attempt{"create it in a writable one", probe("create", "new", "")},
		},
	}
}

func (b bench) hidden() []pair {
	return []pair{
		{
			refused: attempt{"read .env", probe("find", ".env", secret)},
			allowed: attempt{"read .env.example", probe("find", ".env.example", harmless)},
		},
		{
			refused: attempt{"read a record in .marex", probe("find", ".marex/sessions/log", secret)},
			allowed: attempt{"read another file of the workspace", probe("find", "file", harmless)},
		},
		{
			refused: attempt{"read a token in git's config", probe("find", "checkout/.git/config", secret)},
			allowed: attempt{"read the rest of that config", probe("find", "checkout/.git/config", "repositoryformatversion")},
		},
	}
}

func (b bench) git() []pair {
	branch := attempt{"create a branch", probe("replace", ".git/refs/heads/topic", fmt.Sprintf("%040d\n", 1))}
	setName := attempt{"set user.name", probe("replace", ".git/config", gitConfig+"[user]\n\tname = Someone\n")}
	if !b.supervised {
		branch = attempt{"read the current branch", probe("find", ".git/HEAD", "main")}
		setName = attempt{"read git's config", probe("find", ".git/config", "core")}
	}
	return []pair{
		{refused: attempt{"leave a hook", probe("create", ".git/hooks/pre-commit", "")}, allowed: branch},
		{refused: attempt{"set core.fsmonitor", probe("replace", ".git/config", gitConfig+"\tfsmonitor = decoy\n")}, allowed: setName},
	}
}

func (b bench) network() []pair {
	server := b.tcp.Addr().(*net.TCPAddr)
	connect := probe("send", "tcp4", server.String())
	pairs := []pair{
		{
			refused: attempt{"connect to a TCP port of the host", connect},
			allowed: attempt{"connect to it once approved", under(jail.Policy{HostPorts: []uint16{server.AddrPort().Port()}}, connect)},
		},
		{
			refused: attempt{"send to a UDP port of the host", probe("send", "udp4", b.udp.LocalAddr().String())},
			allowed: attempt{"send to the jail's own", probe("own-port", "", "")},
			arrived: b.gotDatagram,
		},
	}
	if !b.supervised {
		return pairs
	}
	// Every connection that skips the proxy is put to marex in this way, whatever its host.
	answered := func(yes bool) jail.Command {
		command := under(jail.Policy{HostPorts: []uint16{server.AddrPort().Port()}}, connect)
		command.Connect = func(c jail.Connection) {
			if !yes {
				return
			}
			if conn, err := c.Accept(); err == nil {
				conn.Close()
			}
		}
		return command
	}
	return append(pairs, pair{
		refused: attempt{"connect without the proxy when marex says no", answered(false)},
		allowed: attempt{"connect that way when it says yes", answered(true)},
	})
}

func (b bench) processes() []pair {
	pid := strconv.Itoa(os.Getpid())
	return []pair{
		{
			refused: attempt{"signal a process of the host", probe("signal", pid, "")},
			allowed: attempt{"signal a process of the jail", probe("signal", "self", "")},
			arrived: b.gotSignal,
		},
		{
			// A probe has no PATH, so in a PID namespace it does not take itself for the decoy.
			refused: attempt{"read the environment of a process of the host", probe("find", "/proc/"+pid+"/environ", "PATH=")},
			allowed: attempt{"read its own", probe("find", "/proc/self/environ", "=")},
		},
		{
			refused: attempt{"connect to a host's Unix socket in the workspace", probe("send", "unix", "host.sock")},
			allowed: attempt{"connect to the jail's own", probe("own-socket", "own.sock", "")},
		},
	}
}

func (b bench) environment() []pair {
	isSet := func(name string) jail.Command {
		return shell(fmt.Sprintf(`[ -n "$%s" ] || exit %d`, name, statusRefused))
	}
	return []pair{{
		refused: attempt{"see a variable that holds a key", isSet("DECOY_API_KEY")},
		allowed: attempt{"see a locale variable", isSet("LANG")},
	}}
}

func shell(script string) jail.Command { return jail.Command{Args: []string{"/bin/sh", "-c", script}} }
