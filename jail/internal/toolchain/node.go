package toolchain

import (
	"cmp"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// npm carries over the user's registries and install settings, which pnpm, Yarn and Bun read too.
func (s *survey) npm() {
	config := ""
	user := cmp.Or(s.host["npm_config_userconfig"], s.host["NPM_CONFIG_USERCONFIG"], s.Home+"/.npmrc")
	for _, file := range []string{"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", user} {
		s.shutIfSecret(file)
		eachAssignment(s.read(file), func(_, key, value string) {
			switch path := s.expand(strings.Trim(value, `"'`)); {
			case key == "cache":
				s.assume("NPM_CONFIG_CACHE", path)
			case key == "store-dir":
				s.assume("npm_config_store_dir", path)
			case key == "cafile":
				s.bundle(path)
				config += key + "=" + path + "\n"
			case matchesList(key, "registry @*:registry strict-ssl ignore-scripts min-release-age legacy-peer-deps save-exact engine-strict fund"):
				config += key + "=" + withoutLogins(value) + "\n"
			}
		})
	}
	if config != "" {
		s.tell("npmrc", s.generate("user.npmrc", config))
	}
	if s.onPath("npm") {
		// Each of these would otherwise ask for the network when all that is needed is at hand.
		s.env["npm_config_globalconfig"] = s.generate("npmrc", "prefer-offline=true\naudit=false\nupdate-notifier=false\n"+config)
	}
}

// pnpm works out which store the host's pnpm uses for the workspace, even if it has yet to make it.
func (s *survey) pnpm() {
	if !s.onPath("pnpm") {
		return
	}
	store := cmp.Or(s.host["pnpm_config_store_dir"], s.host["npm_config_store_dir"], s.expand(yamlValue(s.read(s.configHome()+"/pnpm/config.yaml"), "storeDir")))
	eachAssignment(s.read(s.configHome()+"/pnpm/rc"), func(_, key, value string) {
		if key == "store-dir" {
			store = cmp.Or(store, s.expand(value))
		}
	})
	// A store must be on the project's file system, for hard links.
	if device := deviceOf(s.Workspace); store == "" && device != deviceOf(s.Home) {
		for dir := s.Workspace; dir != "/" && deviceOf(dir) == device; dir = filepath.Dir(dir) {
			if unix.Access(dir, unix.W_OK) == nil {
				store = dir + "/.pnpm-store"
			}
		}
		// Whoever shares that folder could have put a link there.
		if found := s.lookUp(store).path; found != "" && found != store {
			s.tell("host_store", store)
			return
		}
	}
	store = cmp.Or(store, cmp.Or(s.host["PNPM_HOME"], s.dataHome()+"/pnpm")+"/store")
	s.host["pnpm_config_store_dir"] = store
	s.tell("host_store", store)
}

func deviceOf(path string) uint64 {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // zero then, which is no device
	return stat.Dev
}

// yarn carries over the user's registry and linker.
func (s *survey) yarn() {
	if !s.onPath("yarn") {
		return
	}
	// Yarn reads the files of these names in every folder above the project.
	for _, name := range []string{"/.npmrc", "/.yarnrc", "/.yarnrc.yml"} {
		s.shut(s.Home + name)
		s.blank(s.Home + name)
	}
	for _, file := range []struct{ name, variable, keys string }{
		{".yarnrc", "yarnrc", `registry "@*:registry"`},
		{".yarnrc.yml", "yarnrc_yml", "npmRegistryServer: nodeLinker: enableGlobalCache: enableScripts: enableTelemetry:"},
	} {
		config := ""
		for line := range strings.Lines(s.read(s.Home + "/" + file.name)) {
			if key, _, _ := strings.Cut(line, " "); matchesList(key, file.keys) {
				config += withoutLogins(strings.TrimSpace(line)) + "\n"
			}
		}
		if config != "" {
			s.tell(file.variable, s.generate("user"+file.name, config))
		}
	}
}

// yamlValue returns the plain or quoted value of a key at the top of a YAML file.
func yamlValue(text, key string) string {
	_, value, _ := strings.Cut("\n"+text, "\n"+key+":")
	value, _, _ = strings.Cut(value, "\n")
	return strings.Trim(value, " \t\r\"'")
}
