package jail

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/internal/toolchain"
	"marex/jail/internal/wire"
)

var (
	systemDirs = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys",
		"/nix/store", "/gnu/store", "/var/lib/ca-certificates", "/var/lib/dpkg", "/var/lib/rpm",
	}
	devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/pts"}
)

// A site is a Config worked out against the host: the same for either mode.
type site struct {
	layout guard.Layout
	// links holds, in pairs, the symbolic links that lead to zones and their targets.
	links                               []string
	private, home, temp, journal, marks string
	// scratch is set if private is to be removed with the jail.
	scratch      bool
	environ, env []string
	// tempLock, if set, is held for as long as temp is in use.
	tempLock *os.File
}

func survey(config Config) (_ *site, err error) {
	s := &site{environ: config.Environ}
	if s.environ == nil {
		s.environ = os.Environ()
	}
	hostHome := s.hostHome()
	if s.layout.Workspace, err = checkWorkspace(config, hostHome); err != nil {
		return nil, err
	}
	if s.layout.Hide, err = guard.Globs(config.Hide); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.remove()
		}
	}()
	if err := s.makeFolders(config); err != nil {
		return nil, fmt.Errorf("make the jail's private folders: %w", err)
	}
	if err := s.layout.AttachGit(hostHome); err != nil {
		return nil, err
	}
	for _, secret := range config.Secrets {
		s.layout.Secrets = append(s.layout.Secrets, s.resolve(secret, false))
	}
	s.layout.HideLinkedEnv(s.resolve(s.layout.Workspace+"/.env", false))

	plan, err := toolchain.Survey(toolchain.Host{
		Workspace: s.layout.Workspace, Home: hostHome, Private: s.home, Settings: s.settings(),
		Ignore: s.layout.IgnoreLines(), Environ: s.environ,
	})
	if err != nil {
		return nil, fmt.Errorf("find the toolchains: %w", err)
	}
	s.env = plan.Env
	s.addZones(config, plan, hostHome)
	return s, nil
}

func (s *site) hostHome() string {
	home, _ := lookup(s.environ, "HOME")
	if !filepath.IsAbs(home) {
		if current, err := user.Current(); err == nil {
			home = current.HomeDir
		}
	}
	return s.resolve("/"+home, false)
}

func checkWorkspace(config Config, home string) (string, error) {
	workspace, err := filepath.Abs(config.Workspace)
	if err == nil {
		workspace, err = filepath.EvalSymlinks(workspace + "/.")
	}
	switch {
	case config.Workspace == "":
		return "", errors.New("the jail needs a workspace")
	case err != nil:
		return "", fmt.Errorf("open the workspace: %w", err)
	case nolink.Within(home, workspace):
		return "", fmt.Errorf("the workspace %s is, or holds, the home folder: change to a project's folder", workspace)
	}
	for _, kernel := range []string{"/proc", "/sys", "/dev"} {
		if nolink.Within(workspace, kernel) && guard.TempTop(workspace) == "" {
			return "", fmt.Errorf("the workspace %s is one of the kernel's folders: change to a project's folder", workspace)
		}
	}
	for _, sealed := range config.Sealed {
		if resolved, err := filepath.EvalSymlinks(sealed); err == nil && nolink.Within(workspace, resolved) {
			return "", fmt.Errorf("the workspace %s lies in %s, which no command may open", workspace, sealed)
		}
	}
	return workspace, nil
}

func (s *site) settings() string { return s.private + "/settings" }

func (s *site) makeFolders(config Config) (err error) {
	if s.private = config.Private; s.private == "" {
		if s.private, err = os.MkdirTemp("", "marex-private-"); err != nil {
			return err
		}
		s.scratch = true
	}
	if s.private, err = filepath.Abs(s.private); err != nil {
		return err
	}
	s.private = s.resolve(s.private, false)
	s.home = s.private + "/home"
	if s.marks, err = filepath.Abs(cmp.Or(config.Marks, s.private+"/marks")); err != nil {
		return err
	}
	dirs := []string{s.home, s.settings() + "/empty", s.private + "/shm", s.marks}
	if config.Journal != "" {
		if s.journal, err = filepath.Abs(config.Journal); err != nil {
			return err
		}
		s.journal = s.resolve(s.journal, false)
		dirs = append(dirs, s.journal)
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	return s.makeTemp()
}

// addZones lists the zones from the widest rule to the narrowest: a later one replaces an earlier one at its path.
func (s *site) addZones(config Config, plan toolchain.Plan, hostHome string) {
	add := func(kind guard.Kind, write bool, path string) {
		s.layout.Zones = slices.DeleteFunc(s.layout.Zones, func(z guard.Zone) bool { return z.Path == path })
		s.layout.Zones = append(s.layout.Zones, guard.Zone{Path: path, Kind: kind, Write: write})
	}
	within := func(path string, kind guard.Kind) bool {
		return slices.ContainsFunc(s.layout.Zones, func(z guard.Zone) bool { return z.Kind == kind && nolink.Within(path, z.Path) })
	}
	for _, dir := range systemDirs {
		if unix.Access(dir, unix.F_OK) != nil {
			continue
		}
		if resolved := s.resolve(dir, true); !within(resolved, guard.KindSystem) {
			add(guard.KindSystem, false, resolved)
		}
	}
	// A home can lie in a system folder. That of a service account can be one, such as /usr/sbin.
	if within(hostHome, guard.KindSystem) && !slices.Contains(systemDirs, "/"+filepath.Base(hostHome)) {
		add(guard.KindShut, false, hostHome)
	}
	for _, path := range plan.Read {
		resolved := s.resolve(path, true)
		// A toolchain in a system folder gets no more than any user has, unless it is in the user's home.
		inSystem := within(resolved, guard.KindSystem) && !within(resolved, guard.KindShut)
		if !inSystem && !nolink.Within(resolved, s.layout.Workspace) && !nolink.Within(hostHome, resolved) {
			add(guard.KindToolchain, false, resolved)
		}
	}
	for _, path := range plan.Credentials {
		add(guard.KindCredential, false, path)
	}
	for _, path := range devices {
		add(guard.KindDevice, true, path)
	}
	add(guard.KindProc, false, "/proc")
	for _, path := range append([]string{s.private, s.marks}, config.Sealed...) {
		add(guard.KindSealed, false, s.resolve(path, false))
	}
	if s.journal != "" {
		add(guard.KindSealed, false, s.journal)
	}
	add(guard.KindToolchain, false, s.settings())
	add(guard.KindHome, true, s.home)
}

// resolve returns the path without links, as far as it exists. With record it
// notes the links on the way, so that a view can have them too.
func (s *site) resolve(path string, record bool) string {
	const maxLinks = 40
	resolved, rest := "/", path
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		target, err := "", error(unix.EINVAL)
		if next != resolved && name != ".." && links < maxLinks {
			target, err = os.Readlink(next)
		}
		if err != nil {
			resolved = next
			continue
		}
		if links++; record {
			s.links = append(s.links, next, target)
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved
}

// setup adds what differs between the modes: whose /tmp and /dev/shm commands see.
func (s *site) setup(mode Mode) *wire.Setup {
	setup := &wire.Setup{
		Namespaces: mode == ModeNamespaces, Layout: s.layout, Links: s.links, Journal: s.journal, Marks: s.marks,
		Temp: s.temp, Settings: s.settings(), Empty: s.settings() + "/empty", SharedMemory: s.private + "/shm",
	}
	if s.scratch {
		setup.Scratch = s.private
	}
	zones := []guard.Zone{{Path: "/tmp", Kind: guard.KindTemp, Write: true}, {Path: "/dev/shm", Kind: guard.KindTemp, Write: true}}
	if mode == ModeLandlock {
		zones = []guard.Zone{
			{Path: s.temp, Kind: guard.KindTemp, Write: true},
			{Path: s.resolve("/tmp", false), Kind: guard.KindShared, Write: true},
			{Path: s.resolve("/dev/shm", false), Kind: guard.KindShared, Write: true},
			{Path: "/dev/ptmx", Kind: guard.KindDevice, Write: true},
		}
	}
	setup.Layout.Zones = slices.Concat(s.layout.Zones, zones)
	return setup
}
