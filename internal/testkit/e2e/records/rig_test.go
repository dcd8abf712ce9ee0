// Package records_test checks the audit log, usage and the dashboard through the built binary.
package records_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"marex/internal/records/store"
	"marex/internal/records/usage"
	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

// endpoint configures a scripted model for the scratch's user.
func endpoint(t *testing.T, s *e2e.Scratch, steps ...scripted.Step) *scripted.Server {
	server := scripted.Serve(t, steps...)
	s.Config(fmt.Sprintf(`{"permissionLevel": "auto", "provider": "openai", "model": "m", "baseUrl": %q,
		"prices": {"m": {"input": 1000, "output": 5000}}}`, server.URL))
	return server
}

func storeOf(s *e2e.Scratch) *store.Store { return must.Get(store.New(s.Home, s.Workspace)) }

func auditPath(s *e2e.Scratch) string { return s.Home + "/.marex/audit/" + storeOf(s).ID() + ".jsonl" }

func report(s *e2e.Scratch) (r usage.Report) {
	must.Do(json.Unmarshal([]byte(s.Run("usage", "--json").Want(0).Stdout), &r))
	return r
}

// files returns the content of each regular file under the folders, by path.
func files(roots ...string) map[string]string {
	found := map[string]string{}
	for _, root := range roots {
		must.Do(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				found[path] = string(must.Get(os.ReadFile(path)))
			}
			return err
		}))
	}
	return found
}

// dashboard starts `marex usage --web`, and returns a function that fetches a page of it.
// When the test ends, an interrupt must stop it cleanly.
func dashboard(t testing.TB, s *e2e.Scratch) (get func(path, query string) string) {
	// The test's context would kill the command before the interrupt reached it.
	cmd := s.Command("usage", "--web")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	stdout := must.Get(cmd.StdoutPipe())
	must.Do(cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); !cmd.ProcessState.Success() {
			t.Errorf("after an interrupt: %v", cmd.ProcessState)
		}
	})
	base, token, _ := strings.Cut(strings.TrimSpace(must.Get(bufio.NewReader(stdout).ReadString('\n'))), "/?")
	transport := new(http.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	return func(path, query string) string {
		response, err := transport.RoundTrip(must.Get(http.NewRequest(http.MethodGet, base+path+"?"+token+"&"+query, nil)))
		must.Do(err)
		defer response.Body.Close()
		body := string(must.Get(io.ReadAll(response.Body)))
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s: %s", path, response.Status, body)
		}
		return body
	}
}

// isolated runs the calling test again in new namespaces, where it may mount and
// configure as it likes. It returns true there, and false here once that run has passed.
func isolated(t *testing.T, namespaces uintptr) bool {
	const marker = "MAREX_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1", "MAREX_TEST_BINARY="+e2e.Binary(t))
	// With Unshareflags, Go also stops mounts from spreading to the namespace that we came from.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: namespaces}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	output, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		testhost.Lacks(t, fmt.Sprintf("namespaces (%v)", err))
	}
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}
