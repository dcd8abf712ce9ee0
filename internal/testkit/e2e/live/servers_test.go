package live

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"marex/internal/testkit/e2e"
)

const (
	modelName     = "smollm"
	contextTokens = 8192
	gatewayKey    = "sk-gateway-0123456789"
)

var programs = flag.String("programs", "", "the folder that scripts/live/install has filled")

// server is a program that listens on loopback until the test ends.
type server struct {
	url    string
	exited chan struct{}
}

// start runs a program with --host and --port. It gets a proxy that fails the test, should it try to contact anything else.
func start(t *testing.T, env []string, program string, args ...string) *server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	listener.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s tried to contact %s", program, r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)

	home := t.TempDir()
	log, err := os.Create(filepath.Join(home, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), filepath.Join(*programs, program), append(args, "--host", "127.0.0.1", "--port", port)...)
	cmd.Env = append([]string{"HOME=" + home, "PATH=/usr/bin:/bin", "http_proxy=" + proxy.URL, "https_proxy=" + proxy.URL, "no_proxy=127.0.0.1"}, env...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = home, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s := &server{url: "http://127.0.0.1:" + port, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The end of the test kills it.
		close(s.exited)
	}()
	t.Cleanup(func() {
		<-s.exited
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s ended its log with:\n%s", program, text[max(0, len(text)-6000):])
		}
	})
	return s
}

// await returns once the server answers at a path.
func (s *server) await(t *testing.T, path string) {
	t.Helper()
	for {
		if response, err := http.Get(s.url + path); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return
			}
		}
		select {
		case <-s.exited:
			t.Fatal("the server has exited")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func startLlama(t *testing.T) *server {
	root, err := e2e.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	// One thread and no sampling give one answer to a prompt. One slot keeps the system prompt cached from turn to turn.
	return start(t, nil, "llama/bin/llama-server", "--model", filepath.Join(*programs, "smollm/model.gguf"), "--alias", modelName,
		"--jinja", "--chat-template-file", filepath.Join(root, "scripts/live/template.jinja"),
		"--ctx-size", fmt.Sprint(contextTokens), "--parallel", "1", "--threads", "1", "--temp", "0", "--offline", "--no-webui")
}

func startLiteLLM(t *testing.T, upstream *server) *server {
	config := filepath.Join(t.TempDir(), "config.yaml")
	text := fmt.Sprintf(`{"model_list": [{"model_name": %q, "litellm_params": {"model": "openai/%[1]s", "api_base": "%s/v1", "api_key": "none"}}],
"general_settings": {"master_key": %q}, "litellm_settings": {"telemetry": false}}`, modelName, upstream.url, gatewayKey)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	// LiteLLM downloads each of these, its prices included, unless it is told to use its own copy.
	var env []string
	for _, list := range []string{"MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"} {
		env = append(env, "LITELLM_LOCAL_"+list+"=True")
	}
	return start(t, append(env, "HF_HUB_OFFLINE=1"), "litellm/bin/litellm", "--config", config)
}
