// Package config gathers marex's settings and finds the API key.
//
// Later sources win: the defaults, the user's config file, MAREX_* variables, the flags, and
// the administrator's policy. The workspace is not among them. Its .env can supply a key, and nothing else.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"marex/jail"
	"marex/jail/shellquote"
	"marex/risk"
)

const folderName = "marex-code"

// Sources says where to look.
type Sources struct {
	// Getenv reads the environment.
	Getenv func(name string) string
	// Workspace is the absolute path of the folder whose .env may hold a key.
	Workspace string
	// Dir is the folder in it where commands start, or "" for its top.
	Dir string
	// Level is the value of --level, or "".
	Level risk.PermissionLevel
	// Model and Effort are the values of --model and --effort, or "".
	Model, Effort string
	// Policy comes from [LoadPolicy].
	Policy Policy
}

// Without returns the sources less the variables and flags of the named settings.
func (s Sources) Without(names ...string) Sources {
	if slices.Contains(names, Model) {
		s.Model = ""
	}
	getenv := s.Getenv
	s.Getenv = func(variable string) string {
		if slices.ContainsFunc(names, func(name string) bool { return Setting{Name: name}.Variable() == variable }) {
			return ""
		}
		return getenv(variable)
	}
	return s
}

// Config is the settings in force.
type Config struct {
	Settings
	Sources Sources
	File    File

	saved  contents
	dotenv dotenv
	// origins names the source of each setting that does not come from the file.
	origins map[string]string
	// overruled says what the policy changed.
	overruled []string
	// keyWithheld is set when the policy has replaced the endpoint that the key was meant for.
	keyWithheld bool
	// gatewaySecrets and the file clientKey stay secret even when the policy keeps them from being used.
	gatewaySecrets []string
	clientKey      string
}

// Locate returns the user's config file.
func Locate(getenv func(string) string) (File, error) {
	home := getenv("HOME")
	if !filepath.IsAbs(home) {
		return "", errors.New("HOME must be set to the absolute path of a folder where marex may keep its settings and records")
	}
	// A relative path would lead into the workspace. The XDG specification, too, has it ignored.
	base := getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(base) {
		base = filepath.Join(home, ".config")
	}
	return File(filepath.Join(base, folderName, "config.json")), nil
}

// Load reads all the sources. It creates nothing.
func Load(sources Sources) (*Config, error) {
	file, err := Locate(sources.Getenv)
	if err != nil {
		return nil, err
	}
	saved, err := file.read()
	if err != nil {
		return nil, err
	}
	c := &Config{Settings: saved.settings, Sources: sources, File: file, saved: saved, origins: map[string]string{}}
	if err := c.applyVariables(); err != nil {
		return nil, err
	}
	if sources.Level != "" {
		c.PermissionLevel, c.origins[PermissionLevel] = sources.Level, "--level"
	}
	for name, typed := range map[string]string{Model: sources.Model, Effort: sources.Effort} {
		if typed == "" {
			continue
		}
		if err := c.Set(name, typed); err != nil {
			return nil, fmt.Errorf("--%w", err)
		}
		c.origins[name] = "--" + name
	}
	c.gatewaySecrets = slices.Concat(c.secrets(), saved.settings.secrets())
	_, c.clientKey = c.CertificateFiles()
	c.dotenv = readDotenv(filepath.Join(sources.Workspace, ".env"), c.keyVariables())
	c.applyPolicy(sources.Policy)
	if c.Provider == "" && vendorVariable(c.BaseURL) == anthropicVariable {
		c.Provider, c.origins[Provider] = "anthropic", BaseURL
	}
	return c, nil
}

func (c *Config) applyVariables() error {
	for _, setting := range All {
		variable := setting.Variable()
		typed := c.Sources.Getenv(variable)
		if typed == "" {
			continue
		}
		if err := c.Set(setting.Name, typed); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
		c.origins[setting.Name] = variable
	}
	return nil
}

func (c *Config) applyPolicy(p Policy) {
	// A key that the user set up for another endpoint must not follow them to the pinned one.
	if p.BaseURL != "" && c.BaseURL != "" && !SameServer(c.BaseURL, p.BaseURL) {
		if c.APIKey != "" || c.APIKeyEnv != "" || c.holdsCredentials() {
			c.overruled = append(c.overruled, "your key is for another endpoint and is not sent: unset baseUrl to use it with "+p.BaseURL)
		}
		c.keyWithheld, c.Gateway = true, Gateway{}
	}
	fix := func(name string, value *string, fixed string) {
		if *value != "" && *value != fixed {
			c.overruled = append(c.overruled, fmt.Sprintf("%s is %s, not %s, because of %s", name, fixed, *value, PolicyPath))
		}
		if *value != fixed {
			*value, c.origins[name] = fixed, PolicyPath
		}
	}
	if p.Model != "" && c.ExtraBody["model"] != nil {
		c.overruled = append(c.overruled, "the model in extraBody is not sent, because of "+PolicyPath)
		delete(c.ExtraBody, "model")
	}
	fix(PermissionLevel, (*string)(&c.PermissionLevel), string(p.Cap(c.PermissionLevel)))
	fix(Provider, &c.Provider, cmp.Or(p.Provider, c.Provider))
	fix(BaseURL, &c.BaseURL, cmp.Or(p.BaseURL, c.BaseURL))
	fix(Model, &c.Model, cmp.Or(p.Model, c.Model))
	if len(p.Hide) > 0 {
		c.Hide, c.origins["hide"] = slices.Concat(c.Hide, p.Hide), cmp.Or(c.origins["hide"], "the file")+" and "+PolicyPath
	}
}

// Overridden returns the variable, flag or policy that decides a setting in place of the file, or "".
func (c *Config) Overridden(name string) string { return c.origins[name] }

// Home returns the real path of the user's home folder.
func (c *Config) Home() string { return realPath(c.Sources.Getenv("HOME")) }

// Folders returns the real paths of the folders that hold the config and the policy, which a jail must
// keep shut. The usual one is among them, since a later run may not have this one's XDG_CONFIG_HOME.
func (c *Config) Folders() []string {
	usual := filepath.Join(c.Sources.Getenv("HOME"), ".config", folderName)
	folders := slices.Compact([]string{filepath.Dir(string(c.File)), usual, filepath.Dir(PolicyPath)})
	for i, folder := range folders {
		folders[i] = realPath(folder)
	}
	return folders
}

// SecretFiles returns the real paths of files that a jail must hide even if git tracks them: the
// config, which a link may have put in a repository of dotfiles, a .env with a key for marex, and the client certificate's key.
func (c *Config) SecretFiles() []string {
	var paths []string
	if c.saved.info != nil {
		paths = append(paths, realPath(string(c.File)))
	}
	if c.clientKey != "" {
		paths = append(paths, realPath(c.clientKey))
	}
	if c.dotenv.holdsKey() {
		paths = append(paths, realPath(c.dotenv.path))
	}
	return paths
}

// Notices says what the user should know or fix, in a sentence each.
func (c *Config) Notices() []string {
	notices := slices.Clone(c.overruled)
	if c.saved.info != nil {
		path := string(c.File)
		if !c.saved.document.has(PermissionLevel) && c.Overridden(PermissionLevel) == "" {
			notices = append(notices, path+" has no permissionLevel, so the level is auto; to choose one: marex config set permissionLevel ask")
		}
		for _, m := range c.saved.document.members {
			if _, err := Find(m.name); err != nil && m.name != "$schema" {
				hint := ""
				if _, known := workspaceKeys(new(Workspace))[m.name]; known {
					hint = " there: it belongs to one workspace, under " + Workspaces
				}
				notices = append(notices, fmt.Sprintf("%s, line %d: %q is not a setting, and has no effect%s", path, m.line, m.name, hint))
			}
		}
		notices = append(notices, c.workspaceNotices()...)
		notices = append(notices, exposure(path, c.saved.info, c.saved.settings.APIKey != "" || len(c.saved.settings.secrets()) > 0)...)
	}
	if c.dotenv.holdsKey() {
		notices = append(notices, exposure(c.dotenv.path, c.dotenv.info, true)...)
	}
	return append(notices, c.keyNotices()...)
}

// exposure says who else can get at a file, and how to stop that.
func exposure(path string, info fs.FileInfo, holdsKey bool) []string {
	var notices []string
	if mode := info.Mode().Perm(); mode&0o066 != 0 {
		notices = append(notices, fmt.Sprintf("other users can read or change %s (mode %04o); to fix it: chmod 600 %s", path, mode, shellquote.Join(path)))
	}
	if target := realPath(path); holdsKey && jail.Tracked(target) {
		notices = append(notices, fmt.Sprintf("git tracks %s, which holds a key; to fix it: git -C %s rm --cached %s, add it to .gitignore, and replace the key if it was ever pushed",
			target, shellquote.Join(filepath.Dir(target)), shellquote.Join(filepath.Base(target))))
	}
	return notices
}
