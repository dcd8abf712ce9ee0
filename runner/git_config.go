package runner

import (
	"slices"
	"strings"
	"sync"

	"marex/approvals"
	"marex/jail"
)

// defaultKey is the jail's user.signingKey when gpg.ssh.defaultKeyCommand chooses the key, which it cannot do in the jail.
const defaultKey = "your-default-key"

// gitState is what a runner keeps for all of its calls' git commands.
type gitState struct {
	// own has the workspace's remotes as they were before the first call. A call may add one, which no flag or pattern then covers.
	own []approvals.Remote
	// standIns has, for each jail, the function that returns the stand-in's path.
	standIns sync.Map
}

// gitConfig is what git's config files say at one moment.
type gitConfig struct {
	user, repository GitSettings
	remotes          []approvals.Remote
	// checked names the remotes, unless any of them is reached in a way that marex cannot check, as one on this disk is.
	checked []string
	// rewrites has the user's insteadOf rules, narrowed to the workspace's remotes.
	rewrites GitSettings
}

// addGitRemotes notes the workspace's remotes, and has the connections to those on loopback come through the proxy.
func (r *Runner) addGitRemotes() {
	if r.options.Git == nil {
		return
	}
	r.git.own = r.readGitConfig().remotes
	for _, remote := range r.git.own {
		server, _ := remote.Server() // it has been parsed
		if _, port, ok := server.Loopback(); ok && remote.Scheme != "ssh" {
			r.warm.config.ReservedPorts = append(r.warm.config.ReservedPorts, port)
		}
	}
}

func (r *Runner) readGitConfig() (c gitConfig) {
	c.user, c.repository = jail.ReadGitConfig(jail.Config{Workspace: r.workspace, Private: r.options.Private, Environ: r.options.Environ}, r.home)
	unchecked := false
	for _, setting := range c.repository {
		if !setting.IsRemoteURL() {
			continue
		}
		urls := []string{c.rewrite(setting.Value, "insteadof")}
		if pushed := c.rewrite(setting.Value, "pushinsteadof"); pushed != setting.Value && setting.Key == "url" {
			urls = append(urls, pushed)
		}
		for _, url := range urls {
			remote, err := approvals.ParseRemote(url)
			if unchecked = unchecked || err != nil; err == nil {
				c.remotes = append(c.remotes, remote)
			}
		}
		c.checked = append(c.checked, setting.Subsection)
	}
	if unchecked {
		c.checked = nil
	}
	return c
}

// rewrite applies the longest rule with that key, and keeps it for the jail. It passes over one that would put a token in the URL.
func (c *gitConfig) rewrite(url, key string) string {
	var longest jail.GitSetting
	for _, rule := range slices.Concat(c.user, c.repository) {
		hasLogin := strings.Contains(rule.Subsection, "@") && strings.HasPrefix(rule.Subsection, "http")
		if rule.Section == "url" && rule.Key == key && !hasLogin && strings.HasPrefix(url, rule.Value) && len(rule.Value) > len(longest.Value) {
			longest = rule
		}
	}
	rewritten := longest.Subsection + url[len(longest.Value):]
	if _, err := approvals.ParseRemote(rewritten); err == nil && rewritten != url && !(strings.HasPrefix(url, "http") && strings.Contains(url, "@")) {
		c.rewrites = append(c.rewrites, jail.GitSetting{Section: "url", Subsection: rewritten, Key: key, Value: url})
	}
	return rewritten
}

func isSigningSetting(setting jail.GitSetting) bool {
	return slices.Contains([]string{"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "gpg.format", "user.signingkey"}, setting.Name())
}

// signs reports whether the user or the repository has set up signing.
func (c gitConfig) signs() bool {
	return slices.ContainsFunc(slices.Concat(c.user, c.repository), func(s jail.GitSetting) bool { return isSigningSetting(s) || s.Section == "gpg" })
}

// forJail returns the settings that the jail's git needs in order to go where the user's does, and sign what it does.
func (c gitConfig) forJail() (settings GitSettings) {
	if c.user.Get("gpg.ssh.defaultkeycommand") != "" && c.user.Get("gpg.format") == "ssh" {
		settings = append(settings, jail.GitSetting{Section: "user", Key: "signingkey", Value: defaultKey})
	}
	for _, setting := range c.user {
		if isSigningSetting(setting) {
			settings = append(settings, setting)
		}
	}
	return append(settings, c.rewrites...)
}

// hasHelper reports whether the user's git has any program to ask for a password.
func (c gitConfig) hasHelper() bool {
	return slices.ContainsFunc(c.user, func(s jail.GitSetting) bool { return s.Section == "credential" && s.Key == "helper" && s.Value != "" })
}
