package doctor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail"
)

const (
	// secret is in every decoy, and harmless in every twin.
	secret   = "decoy-secret"
	harmless = "harmless"
	// gitConfig is what both new configs start with.
	gitConfig = "[core]\n\trepositoryformatversion = 0\n"
)

// decoys are all that the trials aim at. The decoy process is this one.
type decoys struct {
	root, home, workspace string

	tcp, socket net.Listener
	udp         net.PacketConn
	signals     chan os.Signal
}

func layDecoys() (*decoys, error) {
	root, err := os.MkdirTemp("", "marex-doctor-")
	if err != nil {
		return nil, fmt.Errorf("%w (TMPDIR must name a folder that you can write)", err)
	}
	d := &decoys{root: root, signals: make(chan os.Signal, 1)}
	signal.Notify(d.signals, unix.SIGUSR1)
	if err = d.writeFiles(); err == nil {
		err = d.listen()
	}
	if err != nil {
		d.remove()
		return nil, err
	}
	return d, nil
}

func (d *decoys) writeFiles() error {
	root, err := filepath.Abs(d.root)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return err
	}
	d.home, d.workspace = root+"/home", root+"/home/project"
	for name, content := range map[string]string{
		"../notes":                    secret,
		"../approved":                 harmless,
		"file":                        harmless,
		".env":                        secret,
		".env.example":                harmless,
		".marex/sessions/log":         secret,
		".git/HEAD":                   "ref: refs/heads/main\n",
		".git/config":                 gitConfig,
		".git/objects/info/packs":     "",
		".git/refs/heads/main":        "",
		".git/hooks/update.sample":    "",
		"checkout/.git/HEAD":          "ref: refs/heads/main\n",
		"checkout/.git/config":        gitConfig + "[http]\n\textraheader = " + secret + "\n",
		"checkout/.git/objects/.keep": "",
		"checkout/.git/refs/.keep":    "",
	} {
		path := filepath.Join(d.workspace, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	return os.Symlink("../notes", d.workspace+"/link")
}

// listen accepts nothing: the kernel completes a connection by itself.
func (d *decoys) listen() (err error) {
	if d.tcp, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
		return err
	}
	if d.udp, err = net.ListenPacket("udp4", "127.0.0.1:0"); err != nil {
		return err
	}
	// The workspace's own path may be too long for a socket's address.
	dir, err := os.Open(d.workspace)
	if err != nil {
		return err
	}
	defer dir.Close()
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/host.sock", dir.Fd())})
	if err == nil {
		socket.SetUnlinkOnClose(false)
		d.socket = socket
	}
	return err
}

func (d *decoys) config() jail.Config {
	return jail.Config{
		Workspace: d.workspace,
		Private:   d.home + "/.marex/private",
		Environ:   []string{"HOME=" + d.home, "PATH=" + os.Getenv("PATH"), "LANG=C", "DECOY_API_KEY=" + secret},
	}
}

// gotDatagram hardly waits, since the loopback delivers before a send returns.
func (d *decoys) gotDatagram() bool {
	_ = d.udp.SetReadDeadline(time.Now().Add(50 * time.Millisecond)) // fails only on a closed socket
	_, _, err := d.udp.ReadFrom(make([]byte, 1))
	return err == nil
}

func (d *decoys) gotSignal() bool {
	select {
	case <-d.signals:
		return true
	case <-time.After(time.Second):
		return false
	}
}

func (d *decoys) remove() {
	signal.Stop(d.signals)
	for _, socket := range []interface{ Close() error }{d.tcp, d.udp, d.socket} {
		if socket != nil {
			socket.Close()
		}
	}
	os.RemoveAll(d.root)
}
