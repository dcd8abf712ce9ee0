package projects

import (
	"cmp"
	"flag"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

var (
	programs   = flag.String("programs", "", "the folder that scripts/projects/install has filled")
	everywhere = flag.Bool("everywhere", false, "run each user in each jail mode, which takes twice as long")
)

// each runs body once in each jail mode: for an ordinary user with namespaces, and for whoever runs the
// tests in a container. The workspace lies in the scratch home, as most do. Each of the tools, named as
// in "node/bin/pnpm", is linked into ~/.local/bin, which is first on PATH.
func each(t *testing.T, tools string, body func(t *testing.T, s *e2e.Scratch)) {
	t.Helper()
	if *programs == "" {
		t.Skip("this test downloads packages: run make test-projects")
	}
	t.Parallel()
	places := []testhost.Place{{User: testhost.Ordinary(), Host: testhost.Native()}, {User: testhost.Self(), Host: testhost.Container()}}
	if *everywhere {
		places = testhost.Places()
	}
	for _, place := range places {
		t.Run(place.String(), func(t *testing.T) {
			s := e2e.NewAt(t, place)
			s.Workspace = s.Mkdir(s.Home + "/src/app")
			bin := s.Mkdir(s.Home + "/.local/bin")
			for tool := range strings.FieldsSeq(tools) {
				s.Sh("ln -s " + installed(tool) + " " + bin)
			}
			s.Env = append(s.Env, "PATH="+bin+":"+publicPath())
			s.Env = append(s.Env, clientSettings()...)
			s.Write(s.Home+"/.npmrc", "registry="+npmRegistry()+"\n//example.com/:_authToken=decoy\n")
			s.Write(s.Home+"/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n")
			body(t, s)
		})
	}
}

// installed returns the path of something that scripts/projects/install has made.
func installed(name string) string { return filepath.Join(*programs, name) }

// publicPath is PATH without the folders in this user's home, which the scratch's user may be unable to enter.
func publicPath() string {
	var folders []string
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if !strings.HasPrefix(folder, os.Getenv("HOME")+"/") {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, ":")
}

// clientSettings returns the variables by which this machine's clients find and trust their registries.
func clientSettings() []string {
	env := []string{"PIP_INDEX_URL=" + pythonIndex(), "UV_DEFAULT_INDEX=" + pythonIndex(), "GOPROXY=" + goProxy()}
	for name := range strings.FieldsSeq(`SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO
		HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy GOSUMDB GONOSUMDB`) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// setting returns what a client prints of its own settings, or fallback if it prints nothing.
func setting(fallback string, command ...string) func() string {
	return sync.OnceValue(func() string {
		output, _ := exec.Command(command[0], command[1:]...).Output() // pip fails for a key that is not set
		return cmp.Or(strings.TrimSpace(string(output)), fallback)
	})
}

var (
	npmRegistry = setting("https://registry.npmjs.org/", "npm", "config", "get", "registry")
	pythonIndex = setting("https://pypi.org/simple", "sh", "-c", `printenv PIP_INDEX_URL || python3 -m pip config get global.index-url`)
	goProxy     = setting("https://proxy.golang.org", "sh", "-c", `go env GOPROXY | sed 's/[,|].*//'`)
)

// online returns the flags that let a jailed command reach the registries at the URLs.
func online(t *testing.T, registries ...string) []string {
	t.Helper()
	var flags []string
	for _, registry := range registries {
		address, err := url.Parse(registry)
		if err != nil {
			t.Fatal(err)
		}
		flags = append(flags, "--allow-host", address.Host)
		// A mirror on the local network needs a grant for its address too. Behind a proxy the name may not resolve.
		ips, _ := net.LookupIP(address.Hostname())
		for _, ip := range ips {
			if ip.IsPrivate() || ip.IsLoopback() {
				flags = append(flags, "--allow-host", net.JoinHostPort(ip.String(), cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])))
			}
		}
	}
	return flags
}

func npmOnline(t *testing.T) []string { return online(t, npmRegistry()) }

// pythonOnline includes the host that PyPI's own index sends clients to for files.
func pythonOnline(t *testing.T) []string {
	return online(t, pythonIndex(), "https://files.pythonhosted.org")
}
