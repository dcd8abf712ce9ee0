package toolchain

import (
	"path/filepath"
	"strings"
)

// pass gives commands a variable if it is on the allow-list, without any login in its URLs.
func (s *survey) pass(name, value string) {
	if !allowed(name) {
		return
	}
	// Flags can carry a secret, as in -Dhttp.proxyPassword=….
	value = withoutLogins(value)
	if takesFlags := strings.HasSuffix(name, "FLAGS") || strings.Contains(name, "_OPT"); takesFlags && namesSecret(value) {
		return
	}
	s.env[name] = value
}

// allowed lists variables by their whole names: a family such as PIP_* or
// CARGO_* has tokens in it. Those that move a cache are left out, so that every
// cache falls to its place in the private home.
func allowed(name string) bool {
	switch name {
	case "LANG", "LANGUAGE", "TZ", "TZDIR", "LOCALE_ARCHIVE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
		"LC_ADDRESS", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_NAME", "LC_PAPER", "LC_TELEPHONE",
		"TERM", "COLORTERM", "TERMINFO", "TERMINFO_DIRS", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "COLUMNS", "LINES",
		"USER", "LOGNAME", "SHELL", "EDITOR", "VISUAL", "PAGER", "LESS", "CI", "SOURCE_DATE_EPOCH",
		"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL", "GIT_EXEC_PATH",
		// C and C++
		"CC", "CXX", "AR", "AS", "LD", "FC", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH",
		"LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "CMAKE_PREFIX_PATH", "CMAKE_GENERATOR", "CMAKE_BUILD_PARALLEL_LEVEL", "LIBCLANG_PATH",
		"NIX_CC", "NIX_BINTOOLS", "NIX_CFLAGS_COMPILE", "NIX_LDFLAGS", "NIX_LD", "NIX_LD_LIBRARY_PATH", "CUDA_HOME",
		// Go
		"GOROOT", "GOFLAGS", "GOOS", "GOARCH", "GOAMD64", "GOARM", "GOARM64", "GOEXPERIMENT", "GOTOOLCHAIN", "GO111MODULE", "GOWORK", "GOMAXPROCS",
		"GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOINSECURE", "GOVCS", "CGO_ENABLED", "CGO_CFLAGS", "CGO_CPPFLAGS", "CGO_CXXFLAGS", "CGO_LDFLAGS",
		// Node
		"NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "NVM_DIR", "NVM_BIN", "VOLTA_HOME", "npm_config_registry", "NPM_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY",
		// Python
		"PYTHONPATH", "PYTHONHOME", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONUTF8", "PYTHONIOENCODING", "PYTHONHASHSEED", "PYTHONWARNINGS",
		"VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PYENV_ROOT", "PYENV_VERSION", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_PYTHON",
		"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_DEFAULT_TIMEOUT", "PIP_TIMEOUT", "PIP_REQUIRE_VIRTUALENV",
		// Rust
		"RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LOG",
		"CARGO_BUILD_JOBS", "CARGO_BUILD_TARGET", "CARGO_INCREMENTAL", "CARGO_NET_OFFLINE", "CARGO_TERM_COLOR",
		// The rest
		"JAVA_HOME", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "MAVEN_HOME", "MAVEN_OPTS", "GRADLE_HOME", "GRADLE_OPTS", "ANDROID_HOME", "DOTNET_ROOT",
		"RBENV_ROOT", "RBENV_VERSION", "GEM_HOME", "GEM_PATH", "RUBYOPT", "PERL5LIB", "ASDF_DIR":
		return true
	}
	return matchesAny(name, trustStores...)
}

// trustStores are the variables that name certificate authorities.
var trustStores = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
	"GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
}

// certificates opens the bundles that the variables name.
func (s *survey) certificates() {
	for _, variable := range trustStores {
		for _, path := range filepath.SplitList(s.env[variable]) {
			s.bundle(path)
		}
	}
}

// bundle opens a file or folder of certificates, but for any private key.
func (s *survey) bundle(path string) {
	o := s.lookUp(path)
	hasKey := func(file object) bool { return strings.Contains(file.text(), "PRIVATE KEY-----") }
	if !s.isSystem(o.path) && hasKey(o) {
		return
	}
	if _, ok := s.open(path); !ok || !o.isDir() || s.isSystem(o.path) || !s.firstVisit("bundle", o.path) {
		return
	}
	for _, entry := range list(o.path) {
		if entry.IsDir() || entry.Type().IsRegular() && hasKey(s.step(o.path, entry.Name())) {
			s.plan.Credentials = append(s.plan.Credentials, o.path+"/"+entry.Name())
		}
	}
}
