package usual

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"marex/runner"
)

type cargoRegistry struct{ Index, Token string }

// cargo offers the token of crates.io, and of each registry with a sparse index. The jail gets stand-ins in cargo's variables.
func (u User) cargo() (found []runner.Credential) {
	const cratesIO = "crates-io"
	home := cmp.Or(u.Getenv("CARGO_HOME"), u.Home+"/.cargo")
	registries, sources := map[string]cargoRegistry{cratesIO: {}}, map[string]string{}
	add := func(name string, more cargoRegistry, source string) {
		registries[name] = cargoRegistry{cmp.Or(more.Index, registries[name].Index), cmp.Or(more.Token, registries[name].Token)}
		if more.Token != "" {
			sources[name] = source
		}
	}
	for _, name := range []string{"config.toml", "config", "credentials.toml", "credentials"} {
		var file struct {
			Registry   cargoRegistry
			Registries map[string]cargoRegistry
		}
		if text := u.read(home + "/" + name); text == "" || toml.Unmarshal([]byte(text), &file) != nil {
			continue // cargo cannot use a malformed one either
		}
		add(cratesIO, file.Registry, home+"/"+name)
		for registry, settings := range file.Registries {
			add(registry, settings, home+"/"+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(registries)) {
		prefix := "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if name == cratesIO {
			prefix = "CARGO_REGISTRY"
		}
		add(name, cargoRegistry{u.Getenv(prefix + "_INDEX"), u.Getenv(prefix + "_TOKEN")}, prefix+"_TOKEN")
		registry, host := registries[name], "crates.io"
		settings := []runner.Setting{{Variable: prefix + "_CREDENTIAL_PROVIDER", Value: "cargo:token"}}
		if name != cratesIO {
			index, err := url.Parse(strings.TrimPrefix(registry.Index, "sparse+"))
			if err != nil || !strings.HasPrefix(registry.Index, "sparse+") || index.User != nil {
				continue
			}
			// The jail does not see cargo's config when that holds a token.
			host, settings = hostOf(index), append(settings, runner.Setting{Variable: prefix + "_INDEX", Value: registry.Index})
		}
		// The token is the whole header, and may start with a scheme such as "Bearer ".
		start := strings.LastIndexByte(registry.Token, ' ') + 1
		if secret := registry.Token[start:]; secret != "" {
			credential := known("cargo:"+name, host, sources[name], secret)
			settings = append(settings, runner.Setting{Variable: prefix + "_TOKEN", Value: registry.Token[:start] + credential.StandIn})
			credential.Settings = settings
			found = append(found, credential)
		}
	}
	return found
}
