package toolchain

import (
	"cmp"
	_ "embed"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"
)

// golang carries over `go env -w`, and serves the host's module cache as a read-only proxy.
func (s *survey) golang() {
	saved := map[string]string{}
	eachAssignment(s.read(cmp.Or(s.host["GOENV"], s.configHome()+"/go/env")), func(_, name, value string) { saved[name] = value })
	for name, value := range saved {
		if s.host[name] == "" {
			s.pass(name, value)
		}
	}
	gopath, _, _ := strings.Cut(cmp.Or(s.host["GOPATH"], saved["GOPATH"], s.Home+"/go"), ":")
	cache := cmp.Or(s.host["GOMODCACHE"], saved["GOMODCACHE"], gopath+"/pkg/mod")
	downloads, ok := s.open(cache + "/cache/download")
	if !ok {
		return
	}
	// The list is split at commas, which the URL's own escaping leaves alone.
	proxy := strings.ReplaceAll((&url.URL{Scheme: "file", Path: downloads}).String(), ",", "%2C")
	s.env["GOPROXY"] = proxy + "," + cmp.Or(s.env["GOPROXY"], "https://proxy.golang.org,direct")

	// Go asks no proxy for private modules, and the jail has no login to fetch them with.
	for pattern := range strings.SplitSeq(cmp.Or(s.env["GONOPROXY"], s.env["GOPRIVATE"]), ",") {
		if pattern = escapeModule(strings.TrimSuffix(strings.TrimSuffix(pattern, "/*"), "/")); !filepath.IsLocal(pattern) || !strings.Contains(pattern, ".") {
			continue
		}
		for _, glob := range []string{pattern, pattern + "@*", "cache/download/" + pattern} {
			matches, _ := filepath.Glob(filepath.Join(cache, glob))
			for _, match := range matches {
				if path, ok := s.open(match); ok {
					s.link("go/pkg/mod"+strings.TrimPrefix(match, filepath.Clean(cache)), path)
				}
			}
		}
	}
}

// escapeModule spells a module's path as its cache does.
func escapeModule(path string) string {
	var escaped strings.Builder
	for _, r := range path {
		if unicode.IsUpper(r) {
			escaped.WriteByte('!')
		}
		escaped.WriteRune(unicode.ToLower(r))
	}
	return escaped.String()
}

// node carries over the user's registries, and lets npm start from the host's cache.
func (s *survey) node() {
	if !s.onPath("npm") {
		return
	}
	cache := s.Home + "/.npm"
	// Each of these would otherwise ask for the network when all that is needed is at hand.
	config := "prefer-offline=true\naudit=false\nupdate-notifier=false\n"
	user := cmp.Or(s.host["npm_config_userconfig"], s.host["NPM_CONFIG_USERCONFIG"], s.Home+"/.npmrc")
	for _, file := range []string{"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", user} {
		s.shutIfSecret(file)
		eachAssignment(s.read(file), func(_, key, value string) {
			switch path := s.expand(strings.Trim(value, `"'`)); {
			case key == "cache":
				cache = path
			case key == "cafile":
				s.bundle(path)
				config += key + "=" + path + "\n"
			case matchesAny(key, "registry", "@*:registry", "strict-ssl", "ignore-scripts", "min-release-age", "legacy-peer-deps", "save-exact", "engine-strict", "fund"):
				config += key + "=" + withoutLogins(value) + "\n"
			}
		})
	}
	s.env["npm_config_globalconfig"] = s.generate("npmrc", config)
	if host, ok := s.open(cmp.Or(s.host["npm_config_cache"], s.host["NPM_CONFIG_CACHE"], cache) + "/_cacache"); ok {
		for _, program := range []string{"npm", "npx"} {
			s.launcher(program, seed{from: host, to: ".npm/_cacache", linked: "content-v2", copied: "index-v5", changed: `"$from/tmp"`})
		}
	}
}

// python carries over pip's indexes and folders of wheels, and the packages of `pip install --user`.
func (s *survey) python() {
	configured := map[string]string{}
	for _, file := range []string{"/etc/pip.conf", s.Home + "/.pip/pip.conf", s.configHome() + "/pip/pip.conf", s.host["PIP_CONFIG_FILE"]} {
		s.shutIfSecret(file)
		eachAssignment(s.read(file), func(section, key, value string) {
			if section == "global" || section == "install" {
				configured["PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))] = s.expand(value)
			}
		})
	}
	for name, value := range configured {
		if s.host[name] == "" {
			s.pass(name, value)
		}
	}
	s.env["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
	for link := range strings.FieldsSeq(s.env["PIP_FIND_LINKS"]) {
		s.openWhole(strings.TrimPrefix(link, "file://"))
	}
	lib := s.lookUp(s.Home + "/.local/lib")
	if !lib.trusted() {
		return
	}
	for _, entry := range list(lib.path) {
		if version := entry.Name(); strings.HasPrefix(version, "python3") {
			if site, ok := s.open(lib.path + "/" + version + "/site-packages"); ok {
				s.link(".local/lib/"+version+"/site-packages/host.pth", s.generate(version+".pth", site+"\n"))
			}
		}
	}
}

// rust finds rustup's toolchains, and lets cargo start from the host's registry.
func (s *survey) rust() {
	if !s.onPath("cargo") && !s.onPath("rustup") {
		return
	}
	if rustup := s.lookUp(s.setting("RUSTUP_HOME", ".rustup")); rustup.trusted() && rustup.isDir() {
		s.env["RUSTUP_HOME"] = rustup.path
		s.install(rustup.path)
	}
	home := s.setting("CARGO_HOME", ".cargo")
	for _, name := range []string{"credentials", "credentials.toml", "config", "config.toml"} {
		s.shutIfSecret(home + "/" + name)
	}
	s.share(home+"/config.toml", ".cargo/config.toml")
	_, crates := s.open(home + "/registry/cache")
	if index, ok := s.open(home + "/registry/index"); ok && crates {
		s.launcher("cargo", seed{from: filepath.Dir(index), to: ".cargo/registry", linked: "cache", copied: "index", changed: `"$from"/cache/*`})
	}
}

// seed describes how a private cache is filled from the host's, for a tool that can use only one cache.
type seed struct {
	// from is the host's cache, and to its place in the private home.
	from, to string
	// linked is the subfolder whose files never change, and copied the one whose files the tool rewrites.
	linked, copied string
	// changed is shell text for the folders whose time shows that the host has downloaded more.
	changed string
}

//go:embed launcher.sh
var launcherScript string

// launcher puts a script in front of a program that seeds its cache first. That
// way the copying runs in the jail, and only when the program is used.
func (s *survey) launcher(program string, cache seed) {
	if strings.Contains(s.Settings, ":") {
		return // PATH cannot hold such a folder
	}
	s.launchers = true
	s.generate("bin/"+program, "#!/bin/sh\nprogram="+program+" here="+shellQuote(s.Settings+"/bin")+
		" from="+shellQuote(cache.from)+" to="+shellQuote(s.Private+"/"+cache.to)+" linked="+cache.linked+" copied="+cache.copied+
		"\nchanged() { for folder in "+cache.changed+`; do [ "$folder" -nt "$to/.seeded" ] && return; done; }`+"\n"+launcherScript)
}
