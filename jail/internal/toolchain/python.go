package toolchain

import (
	"crypto/sha256"
	"encoding/base64"
	"path/filepath"
	"strings"
)

// pip carries over its indexes and folders of wheels, and the packages of `pip install --user`.
func (s *survey) pip() {
	configured := map[string]string{}
	for _, file := range []string{"/etc/pip.conf", s.Home + "/.pip/pip.conf", s.configHome() + "/pip/pip.conf", s.host["PIP_CONFIG_FILE"]} {
		s.shutIfSecret(file)
		eachAssignment(s.read(file), func(section, key, value string) {
			if section == "global" || section == "install" {
				configured["PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))] = s.expand(value)
			}
		})
	}
	s.passDefaults(configured)
	if configured["PIP_CERT"] != "" {
		s.bundle(s.env["PIP_CERT"])
	}
	s.env["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
	for link := range strings.FieldsSeq(s.env["PIP_FIND_LINKS"]) {
		s.openWhole(strings.TrimPrefix(link, "file://"))
	}
	for _, name := range s.glob(s.Home, ".local/lib/python3*/site-packages") {
		if site, ok := s.open(s.Home + "/" + name); ok {
			s.link(name+"/host.pth", s.generate(filepath.Base(filepath.Dir(name))+".pth", site+"\n"))
		}
	}
}

// uv carries over its config, with the indexes in it.
func (s *survey) uv() {
	config := s.configHome() + "/uv/uv.toml"
	eachAssignment(s.read(config), func(section, key, value string) {
		if section == "" && key == "cache-dir" {
			s.assume("UV_CACHE_DIR", s.expand(strings.Trim(value, `"'`)))
			s.env["UV_CACHE_DIR"] = s.Private + "/.cache/uv"
		}
	})
	s.share(config, ".config/uv/uv.toml")
}

const poetryCache = "$POETRY_CACHE_DIR $XDG_CACHE_HOME/pypoetry"

// poetry opens the workspace's own virtual environments, and no other project's.
func (s *survey) poetry() {
	eachAssignment(s.read(s.configHome()+"/pypoetry/config.toml"), func(section, key, value string) {
		if section == "virtualenvs" {
			s.passDefaults(map[string]string{"POETRY_VIRTUALENVS_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_")): value})
		}
	})
	root := s.locate(poetryCache)
	if root == "" {
		return
	}
	// Poetry names an environment after the project, a hash of its folder, and Python's version.
	sum := sha256.Sum256([]byte(s.Workspace))
	environments := ""
	for _, name := range s.glob(root, "virtualenvs/*-"+base64.URLEncoding.EncodeToString(sum[:])[:8]+"-py*") {
		if path, ok := s.open(root + "/" + name); ok {
			environments += path + "\n"
			s.program(path + "/bin/python")
		}
	}
	s.tell("poetry_environments", environments)
}

// conda opens the bases that the user's shell or conda's own list names, wherever they are.
func (s *survey) conda() {
	if program := s.lookUp(s.host["CONDA_EXE"]); program.trusted() {
		s.install(filepath.Dir(filepath.Dir(program.path)))
	}
	for line := range strings.Lines(s.read(s.Home + "/.conda/environments.txt")) {
		// The list also has environments inside other projects, where a command could have left a link.
		root := strings.TrimSpace(line)
		if base := s.lookUp(root + "/condabin"); base.trusted() && base.path == root+"/condabin" {
			s.install(root)
		}
	}
}
