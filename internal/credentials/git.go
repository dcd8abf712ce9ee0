package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"marex/approvals"
	"marex/internal/credentials/usual"
	"marex/runner"
)

// Git runs the user's credential helpers, ssh and signer. It is a [runner.GitPrograms].
type Git struct {
	// Launcher is called for each run.
	Launcher func() *Launcher
	// Scratch is a folder that no call can reach.
	Scratch string
}

func (l *Launcher) getenv(name string) string {
	for _, variable := range slices.Backward(l.Environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// checkText refuses a setting that names anything in the workspace, as "!~/project/login.sh" does.
func (l *Launcher) checkText(setting, text string) error {
	if slices.ContainsFunc(l.filesIn(text), l.LeadsIntoWorkspace) {
		return fmt.Errorf("%s leads into the workspace, which the agent can change: move what it names out of the workspace", setting)
	}
	return nil
}

// Login looks in ~/.netrc, as git does first, and then runs `git credential fill`, which only ever asks helpers to "get".
func (g Git) Login(ctx context.Context, user runner.GitSettings, remote approvals.Remote) (name, password string, err error) {
	l := g.Launcher()
	if path := l.Home + "/.netrc"; !l.LeadsIntoWorkspace(path) {
		text, _ := os.ReadFile(path) // most users have none
		if name, password = usual.NetrcLogin(string(text), remote.Host); password != "" {
			return name, password, nil
		}
	}
	// git is given the settings as marex has read them, with the includes for this workspace, and reads no file or repository itself.
	env := []string{
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_PARAMETERS=", "GIT_DIR=" + os.DevNull,
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS=",
	}
	settings := slices.DeleteFunc(slices.Clone(user), func(s runner.GitSetting) bool { return s.Section != "credential" && s.Section != "http" })
	for i, setting := range settings {
		if setting.Key == "helper" { // git takes "store" for git-credential-store
			name, _, _ := strings.Cut(setting.Value, " ")
			if err := l.checkText("credential.helper", setting.Value+"\ngit-credential-"+name); err != nil {
				return "", "", err
			}
		}
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting.Name()), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting.Value))
	}
	question := "url=" + remote.String() + "\n"
	if remote.User != "" {
		question += "username=" + remote.User + "\n"
	}
	stdout := &boundedBuffer{limit: maxOutput}
	err = l.Run(ctx, Program{
		Purpose: "credential.helper", Command: []string{"git"}, Args: []string{"credential", "fill"},
		Env: append(env, fmt.Sprint("GIT_CONFIG_COUNT=", len(settings))), Stdin: strings.NewReader(question + "\n"), Stdout: stdout,
	})
	answer := map[string]string{}
	for line := range strings.Lines(stdout.data.String()) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		answer[key] = value
	}
	if err != nil { // git's complaint has the URL with its user, who may be a token
		reason := regexp.MustCompile(`://\S*@`).ReplaceAllString(err.Error(), "://")
		return "", "", fmt.Errorf("the user can log in once with their own git, since no helper gave a login: %s", reason)
	}
	return answer["username"], answer["password"], nil
}

// SSH runs the ssh that the user's git would, which must take OpenSSH's options.
func (g Git) SSH(ctx context.Context, user runner.GitSettings, session runner.SSHSession) error {
	l, remote := g.Launcher(), session.Remote
	program := Program{
		Purpose: "ssh", Command: []string{cmp.Or(l.getenv("GIT_SSH"), "ssh")}, Env: []string{"GIT_PROTOCOL="},
		// A question on the terminal would compete with marex for the keyboard. A server gets no way back to the agent or a port.
		Args:  []string{"-o", "BatchMode=yes", "-o", "ForwardAgent=no", "-o", "ForwardX11=no", "-o", "ClearAllForwardings=yes", "-o", "RequestTTY=no"},
		Stdin: session.Stdin, Stdout: session.Stdout, Timeout: runner.MaxTimeout,
	}
	command := cmp.Or(l.getenv("GIT_SSH_COMMAND"), user.Get("core.sshcommand"))
	if err := errors.Join(l.checkText("the ssh command", command), l.checkSSHConfig(l.Home+"/.ssh/config", 0)); err != nil {
		return err
	} else if command != "" {
		program.Command = []string{"sh", "-c", command + ` "$@"`, "ssh"}
	}
	if session.Version2 {
		program.Args, program.Env = append(program.Args, "-o", "SendEnv=GIT_PROTOCOL"), []string{"GIT_PROTOCOL=version=2"}
	}
	if remote.Port != "" {
		program.Args = append(program.Args, "-p", remote.Port)
	}
	program.Args = append(program.Args, strings.TrimPrefix(remote.User+"@"+remote.Host, "@"), session.Service+" '"+remote.Path+"'")
	return l.Run(ctx, program)
}

// checkSSHConfig refuses a config that lies in the workspace, or that includes or runs a file there.
func (l *Launcher) checkSSHConfig(path string, depth int) error {
	const maxDepth = 16 // as in ssh
	if err := l.checkText(path, path); err != nil || depth > maxDepth {
		return err
	}
	content, _ := os.ReadFile(path) // ssh reports a file that it cannot read
	for line := range strings.Lines(string(content)) {
		words := strings.Fields(strings.NewReplacer("=", " ", `"`, " ", "~/", l.Home+"/").Replace(line))
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		} else if strings.HasSuffix(strings.ToLower(words[0]), "command") { // what follows is a script
			line = strings.TrimPrefix(strings.TrimSpace(line), words[0])
		}
		if err := l.checkText(words[0]+" in "+path, line); err != nil {
			return err
		} else if !strings.EqualFold(words[0], "Include") {
			continue
		}
		for _, pattern := range words[1:] {
			if !filepath.IsAbs(pattern) {
				pattern = l.Home + "/.ssh/" + pattern
			}
			included, _ := filepath.Glob(pattern) // a malformed pattern names nothing
			for _, file := range included {
				if err := l.checkSSHConfig(file, depth+1); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Sign runs the user's signer with the arguments that git gives it.
func (g Git) Sign(ctx context.Context, user runner.GitSettings, format, key, object string) (string, error) {
	l := g.Launcher()
	if format == "ssh" {
		return g.signWithSSH(ctx, user, key, object)
	}
	keyring := cmp.Or(l.getenv("GNUPGHOME"), l.Home+"/.gnupg")
	if err := errors.Join(l.checkText("gpg.conf", keyring+"/gpg.conf"), l.checkText("gpg-agent.conf", keyring+"/gpg-agent.conf")); err != nil {
		return "", err
	}
	stdout := &boundedBuffer{limit: maxOutput}
	err := l.Run(ctx, Program{
		Purpose: "gpg.program", Command: []string{cmp.Or(user.Get("gpg.openpgp.program"), user.Get("gpg.program"), "gpg")},
		Args: []string{"--status-fd=2", "-bsau", key}, Stdin: strings.NewReader(object), Stdout: stdout,
	})
	return signature(stdout.data.String(), "PGP", err)
}

func (g Git) signWithSSH(ctx context.Context, user runner.GitSettings, key, object string) (string, error) {
	l := g.Launcher()
	if key == "" {
		stdout := &boundedBuffer{limit: maxOutput}
		if err := l.Run(ctx, Program{Purpose: "gpg.ssh.defaultKeyCommand", Command: strings.Fields(user.Get("gpg.ssh.defaultkeycommand")), Stdout: stdout}); err != nil {
			return "", err
		}
		key, _, _ = strings.Cut("key::"+strings.TrimPrefix(stdout.data.String(), "key::"), "\n")
	}
	// Not the temp folder, which a call may have been allowed to write to. Some signers read only files.
	dir, err := os.MkdirTemp(g.Scratch, "sign-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if literal, ok := strings.CutPrefix(key, "key::"); ok || strings.HasPrefix(key, "ssh-") {
		key = dir + "/key.pub"
		err = os.WriteFile(key, []byte(literal+"\n"), 0o600)
	} else if key = strings.Replace(key, "~/", l.Home+"/", 1); !filepath.IsAbs(key) || l.LeadsIntoWorkspace(key) {
		return "", fmt.Errorf("user.signingKey must be a public key, or the absolute path of a key outside the workspace, and not %s", key)
	}
	if err = errors.Join(err, os.WriteFile(dir+"/object", []byte(object), 0o600)); err != nil {
		return "", err
	}
	err = l.Run(ctx, Program{
		Purpose: "gpg.ssh.program", Command: []string{cmp.Or(user.Get("gpg.ssh.program"), "ssh-keygen")},
		Args: []string{"-Y", "sign", "-n", "git", "-f", key, dir + "/object"},
	})
	text, _ := os.ReadFile(dir + "/object.sig") // none is an error below
	return signature(string(text), "SSH", err)
}

// signature lets nothing but a signature into the jail.
func signature(text, kind string, err error) (string, error) {
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r", ""))
	if err == nil && (!strings.HasPrefix(text, "-----BEGIN "+kind+" SIGNATURE-----\n") || !strings.HasSuffix(text, "-----END "+kind+" SIGNATURE-----")) {
		err = errors.New("the signer gave no signature")
	}
	if err != nil {
		return "", err
	}
	return text + "\n", nil
}
