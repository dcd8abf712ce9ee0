package jail_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"marex/jail"
)

func TestReservedPortsLeadToTheOwner(t *testing.T) {
	everywhere(t, func(w *world) {
		decoy, reached := w.decoyServer("tcp", "127.0.0.1:0")
		vacant, ordinary := "127.0.0.1:"+w.freePort(), "127.0.0.1:"+w.freePort()
		w.config.ReservedPorts = []uint16{port(decoy), port(vacant)}

		dial := probeCommand(writable, "dial", "tcp", decoy)
		w.run(dial).denied(jail.RuleHostPort)
		dial.Connect = func(c jail.Connection) {
			if conn, err := c.Accept(); err == nil {
				fmt.Fprintln(conn, "the owner, for", c.Port)
				conn.Close()
			}
		}
		w.run(dial).works().prints(fmt.Sprint("the owner, for ", port(decoy)))
		if reached.Load() != 0 {
			w.Error("the host's server was reached")
		}

		shared := w.jail().Status().Mode == jail.ModeLandlock
		for address, refused := range map[string]bool{vacant: shared, ordinary: false} {
			server, said := w.background(probeCommand(writable, "serve", "tcp", address))
			if server.Kill(); refused && said != "EADDRINUSE" || !refused && said != address {
				w.Errorf("listening on %s gave %q", address, said)
			}
		}
	})
}

func TestProvidedFilesAreReadOnlyAndGoWithTheJail(t *testing.T) {
	everywhere(t, func(w *world) {
		path, err := w.jail().Provide("list.pem", []byte("provided\n"))
		w.must(err)
		w.run(jail.Command{Policy: writable, Args: []string{"sh", "-c", `! echo changed > "$0" && cat "$0"`, path}}).works().prints("provided")
		if w.restart(); w.exists(filepath.Dir(path)) {
			w.Errorf("%s outlived the jail", path)
		}
	})
}
