package toolchain

// rust finds rustup's toolchains, and carries over cargo's config unless it holds a token.
func (s *survey) rust() {
	if !s.onPath("cargo") && !s.onPath("rustup") {
		return
	}
	if rustup := s.locate("$RUSTUP_HOME ~/.rustup"); rustup != "" {
		s.env["RUSTUP_HOME"] = rustup
		s.install(rustup)
	}
	home := s.setting("CARGO_HOME", ".cargo")
	for _, name := range []string{"credentials", "credentials.toml", "config", "config.toml"} {
		s.shutIfSecret(home + "/" + name)
	}
	// Cargo reads these in every folder above the project.
	s.blank(home + "/config")
	s.blank(home + "/config.toml")
	s.share(home+"/config.toml", ".cargo/config.toml")
}
