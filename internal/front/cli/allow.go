package cli

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"marex/runner"
)

// allowFlags holds the flags that stand for the answers to prompts, in run and with -p.
type allowFlags struct {
	AllowRead  []string `placeholder:"PATH" sep:"none" help:"Open a file or folder for reading, even a hidden one."`
	AllowWrite []string `placeholder:"PATH" sep:"none" help:"Open a file or folder for reading and writing."`
	AllowHost  []string `placeholder:"HOST" help:"Allow connections to a host, *.domain or host:port."`
	AllowEnv   []string `placeholder:"NAME" help:"Pass an environment variable on."`
	Credential []string `placeholder:"NAME" help:"Let commands use a credential, at its hosts."`
	AllowPush  []string `placeholder:"GLOB" help:"Let git create or fast-forward these branches of the workspace's remotes."`
}

func (f allowFlags) given() bool { return !reflect.ValueOf(f).IsZero() }

func (f allowFlags) check() error {
	if slices.Contains(f.AllowRead, "") || slices.Contains(f.AllowWrite, "") {
		return errors.New("a path to allow is empty")
	}
	if slices.ContainsFunc(f.AllowEnv, func(name string) bool { return strings.Contains(name, "=") }) {
		return errors.New("--allow-env takes a variable's name; to set one: NAME=VALUE marex --allow-env NAME …")
	}
	return nil
}

func (f allowFlags) allowed() runner.Allowed {
	return runner.Allowed{Read: f.AllowRead, Write: f.AllowWrite, Hosts: f.AllowHost, Env: f.AllowEnv, Credentials: f.Credential, Push: f.AllowPush}
}
