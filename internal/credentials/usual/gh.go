package usual

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"marex/runner"
)

const github = "github.com"

// gh offers the token of each host that gh is logged in to. It is in a keyring or a variable as often as in the file.
func (u User) gh() (found []runner.Credential) {
	hosts := topLevelKeys(u.read(cmp.Or(u.Getenv("GH_CONFIG_DIR"), u.configHome()+"/gh") + "/hosts.yml"))
	for _, host := range []string{github, strings.ToLower(u.Getenv("GH_HOST"))} {
		if _, secret := u.ghVariable(host); host != "" && secret != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	var settings []runner.Setting
	if host := u.Getenv("GH_HOST"); host != "" || len(hosts) == 1 && hosts[0] != github {
		settings = []runner.Setting{{Variable: "GH_HOST", Value: cmp.Or(host, hosts[0])}}
	}
	// Hosts share gh's two variables, and so one stand-in. The host of a request tells which secret is meant.
	standIn := runner.StandIn("gho_" + strings.Repeat("x", 36))
	for _, host := range hosts {
		credential := runner.Credential{
			Name: "gh:" + host, Hosts: []string{host}, Env: "GH_ENTERPRISE_TOKEN", Source: "gh auth token", StandIn: standIn, Settings: settings,
			Secret: func(ctx context.Context) (string, error) {
				return u.Secret(ctx, "gh auth token", []string{"gh", "auth", "token", "--hostname", host})
			},
		}
		if isHosted(host) {
			credential.Hosts, credential.Env = []string{"api." + host, "uploads." + host}, "GH_TOKEN"
		}
		if host == github {
			credential.Name = "gh"
		}
		if variable, secret := u.ghVariable(host); secret != "" {
			credential.Source, credential.Secret = variable, func(context.Context) (string, error) { return secret, nil }
		}
		found = append(found, credential)
	}
	return found
}

// isHosted is false for a company's own server.
func isHosted(host string) bool { return host == github || strings.HasSuffix(host, ".ghe.com") }

// ghVariable returns the variable that gh would take the host's token from, if one is set.
func (u User) ghVariable(host string) (variable, secret string) {
	variables := []string{"GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}
	if isHosted(host) {
		variables = []string{"GH_TOKEN", "GITHUB_TOKEN"}
	}
	for _, variable := range variables {
		if secret := u.Getenv(variable); secret != "" {
			return variable, secret
		}
	}
	return "", ""
}

// topLevelKeys returns the keys of a YAML mapping of mappings, in lower case.
func topLevelKeys(text string) (keys []string) {
	for line := range strings.Lines(text) {
		if key, isKey := strings.CutSuffix(strings.TrimRight(line, " \t\r\n"), ":"); isKey && !strings.ContainsRune(" \t#-:", rune(line[0])) {
			keys = append(keys, strings.ToLower(unquote(key)))
		}
	}
	return keys
}
