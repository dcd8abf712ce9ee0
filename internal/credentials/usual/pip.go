package usual

import (
	"cmp"
	"net/url"
	"strings"

	"marex/runner"
)

// pip offers the login of each index, from its URL or from .netrc. The jail gets the same URLs with stand-ins.
func (u User) pip() (found []runner.Credential) {
	values, sources := map[string]string{}, map[string]string{}
	for _, path := range []string{"/etc/pip.conf", u.Home + "/.pip/pip.conf", u.configHome() + "/pip/pip.conf", u.Getenv("PIP_CONFIG_FILE")} {
		for variable, value := range pipSettings(u.read(path)) {
			values[variable], sources[variable] = value, path
		}
	}
	for _, variable := range []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"} {
		if value := u.Getenv(variable); value != "" {
			values[variable], sources[variable] = value, variable
		}
		found = append(found, u.indexes(variable, values[variable], sources[variable])...)
	}
	return found
}

// indexes returns the credentials in one variable's list of URLs.
func (u User) indexes(variable, value, source string) (found []runner.Credential) {
	var shown []string
	for text := range strings.FieldsSeq(value) {
		index, err := url.Parse(text)
		if err != nil {
			continue // it may hold a password, so it is not passed on
		}
		index.RawQuery = "" // and so may this
		password, _ := index.User.Password()
		given, from := login{index.User.Username(), password}, source
		if netrc := cmp.Or(u.Getenv("NETRC"), u.Home+"/.netrc"); given == (login{}) {
			given, from = netrcLogin(u.read(netrc), index.Hostname()), netrc
		}
		if index.User = nil; given.secret() != "" && index.Host != "" {
			host := hostOf(index)
			credential := known("pip:"+host, host, from, given.secret())
			given = given.with(credential.StandIn)
			credential.Authorization = "Basic " + given.encode() // for uv and Poetry, which have their own settings
			index.User, found = url.UserPassword(given.user, given.password), append(found, credential)
		}
		shown = append(shown, index.String())
	}
	for i := range found {
		found[i].Settings = []runner.Setting{{Variable: variable, Value: strings.Join(shown, " ")}}
	}
	return found
}

// pipSettings returns what pip.conf sets for installs, by the variable that would set the same.
func pipSettings(text string) map[string]string {
	settings := map[string]string{}
	section, variable := "", ""
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		switch end := strings.IndexAny(trimmed, "=:"); {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case trimmed[0] == '[':
			section, variable = strings.Trim(trimmed, "[]"), ""
		case section != "global" && section != "install":
		case variable != "" && (line[0] == ' ' || line[0] == '\t') && (end < 0 || strings.HasPrefix(trimmed[end:], "://")):
			settings[variable] += " " + trimmed
		case end > 0:
			variable = "PIP_" + strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(trimmed[:end]), "-", "_"))
			settings[variable] = strings.TrimSpace(trimmed[end+1:])
		}
	}
	return settings
}

// netrcLogin ignores a default entry, which would bind one password to every host.
func netrcLogin(text, host string) (found login) {
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	matches := false
	for ; len(words) >= 2 && words[0] != "default"; words = words[2:] {
		switch key, value := words[0], unquote(words[1]); {
		case key == "machine" && matches:
			return found
		case key == "machine":
			matches = strings.EqualFold(value, host)
		case matches && key == "login":
			found.user = value
		case matches && key == "password":
			found.password = value
		}
	}
	return found
}

// NetrcLogin returns the login that a .netrc file has for a host, or empty strings.
func NetrcLogin(text, host string) (user, password string) {
	found := netrcLogin(text, host)
	return found.user, found.password
}
