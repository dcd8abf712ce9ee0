package usual

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"marex/approvals"
	"marex/runner"
)

// npm offers each registry's token or password in the user's .npmrc. The jail's own npmrc gets a line with a stand-in.
// pnpm, Yarn and Bun do not read that file, so the proxy adds the header for them.
func (u User) npm() (found []runner.Credential) {
	path := cmp.Or(u.Getenv("npm_config_userconfig"), u.Getenv("NPM_CONFIG_USERCONFIG"), u.Home+"/.npmrc")
	values := map[string]string{}
	for line := range strings.Lines(u.read(path)) {
		if key, value, ok := strings.Cut(line, "="); ok {
			if value = strings.TrimSpace(value); unquote(value) == value {
				value = value[:strings.IndexAny(value+"#", "#;")]
			}
			values[u.expand(unquote(key))] = unquote(value)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		registry, field := key[:max(0, strings.LastIndexByte(key, ':'))], key[strings.LastIndexByte(key, ':')+1:]
		address, err := url.Parse("https:" + registry)
		if err != nil || address.Host == "" || address.User != nil {
			continue
		}
		var basic login
		secret := u.expand(values[key])
		decoded, _ := base64.StdEncoding.DecodeString(secret) // npm cannot use a malformed one either
		switch field {
		case "_authToken":
		case "_password":
			basic = login{u.expand(values[registry+":username"]), string(decoded)}
			secret = basic.secret()
		case "_auth":
			basic.user, basic.password, _ = strings.Cut(string(decoded), ":")
			secret = basic.secret()
		default:
			continue
		}
		if secret == "" || strings.Contains(secret, "${") {
			continue
		}
		host := hostOf(address)
		credential := known("npm:"+host, host, path, secret)
		line := key + "=" + credential.StandIn
		credential.Authorization, credential.Below = "Bearer "+credential.StandIn, address.Path
		if field != "_authToken" {
			encoded := basic.with(credential.StandIn).encode()
			line, credential.Authorization = registry+":_auth="+encoded, "Basic "+encoded
		}
		// A project's .npmrc often names the same variable, and takes precedence.
		if variable, ok := strings.CutPrefix(strings.TrimSuffix(values[key], "}"), "${"); ok && u.Getenv(variable) == secret {
			credential.Env, line = variable, key+"="+values[key]
		}
		credential.Settings = []runner.Setting{{Variable: "npm_config_globalconfig", Value: line, InFile: true}}
		found = append(found, credential)
	}
	return found
}

// expand fills in ${NAME} and ${NAME?} as npm does. The first stays as it is when the variable is not set.
func (u User) expand(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return regexp.MustCompile(`\$\{[^${}?]+\??\}`).ReplaceAllStringFunc(text, func(reference string) string {
		name, optional := strings.CutSuffix(reference[2:len(reference)-1], "?")
		if value := u.Getenv(name); value != "" || optional {
			return value
		}
		return reference
	})
}

// login is a user and a password, either of which may be the token.
type login struct{ user, password string }

func (l login) encode() string {
	return base64.StdEncoding.EncodeToString([]byte(l.user + ":" + l.password))
}

func (l login) secret() string {
	if approvals.UserIsToken(l.user, l.password) {
		return l.user
	}
	return l.password
}

func (l login) with(secret string) login {
	if approvals.UserIsToken(l.user, l.password) {
		return login{secret, l.password}
	}
	return login{l.user, secret}
}
