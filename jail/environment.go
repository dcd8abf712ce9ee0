package jail

import (
	"slices"
	"strings"

	"marex/jail/internal/supervisor/sockets"
)

func lookup(environ []string, name string) (value string, found bool) {
	for _, entry := range environ {
		if key, value, ok := strings.Cut(entry, "="); ok && key == name {
			return value, true
		}
	}
	return "", false
}

// environment returns a command's variables. Of two with one name, the later wins.
func (j *Jail) environment(command Command) []string {
	var env []string
	if !command.Self {
		env = append(slices.Clip(j.config.env), "HOME="+j.status.Home, "TMPDIR="+j.status.Temp, "PWD="+command.Dir)
		if j.status.Mode == ModeLandlock { // tmux ignores TMPDIR, and its folder in the shared /tmp may be the host's
			env = append(env, "TMUX_TMPDIR="+j.status.Temp)
		}
		if !command.Policy.WriteWorkspace { // the launcher of Git LFS then keeps its files elsewhere
			env = append(env, "MAREX_READ_ONLY=1")
		}
		if command.Direct { // git status would try to refresh the index
			env = append(env, "GIT_OPTIONAL_LOCKS=0")
		}
		for _, name := range command.Policy.Env {
			if value, ok := lookup(j.config.environ, name); ok {
				env = append(env, name+"="+value)
			}
		}
	}
	// Set even for a command with no network: its attempt then reaches the supervisor, which can explain.
	proxy, direct := "http://"+sockets.ProxyAddress.String(), "localhost,127.0.0.1,::1,0.0.0.0"
	env = append(env, "HTTP_PROXY="+proxy, "HTTPS_PROXY="+proxy, "http_proxy="+proxy, "https_proxy="+proxy, "NO_PROXY="+direct, "no_proxy="+direct)
	env = append(env, command.Env...)

	seen := make(map[string]bool, len(env))
	slices.Reverse(env)
	env = slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
	slices.Reverse(env)
	return env
}
