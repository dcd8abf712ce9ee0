package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"marex/approvals"
	"marex/internal/app"
	"marex/internal/config"
	"marex/internal/plain"
)

type permissionsCmd struct {
	List      permissionsListCmd `cmd:"" default:"1" help:"Show the level and the saved grants."`
	Level     levelCmd           `cmd:"" help:"Save the permission level."`
	AllowDir  allowDirCmd        `cmd:"" help:"Open a folder outside the workspace, from now on."`
	AllowHost allowHostCmd       `cmd:"" help:"Allow connections to a host, from now on."`
	Revoke    revokeCmd          `cmd:"" help:"Forget saved grants. Running sessions lose them at their next call."`
}

func (*permissionsCmd) Help() string {
	return `Examples:
  marex permissions level auto
  marex permissions allow-host proxy.golang.org
  marex permissions allow-dir ~/src/shared --write
  marex permissions revoke proxy.golang.org`
}

func (g *globals) grants() (*config.Config, *approvals.Grants, error) {
	cfg, err := g.config()
	if err != nil {
		return nil, nil, err
	}
	records, err := g.store()
	if err != nil {
		return nil, nil, err
	}
	return cfg, app.Grants(cfg, app.Places(cfg, records)), nil
}

type permissionsListCmd struct{}

func (*permissionsListCmd) Run(g *globals) error {
	cfg, grants, err := g.grants()
	if err != nil {
		return err
	}
	fmt.Printf("Level: %s", cfg.PermissionLevel)
	if origin := cfg.Overridden(config.PermissionLevel); origin != "" {
		fmt.Printf(" (from %s)", origin)
	}
	fmt.Println()

	standing := grants.Standing()
	var folders, hosts, ignored []string
	for _, folder := range standing.Folders {
		access := "read"
		if folder.Write {
			access = "write"
		}
		folders = append(folders, fmt.Sprintf("%-5s  %s", access, folder.Pattern()))
	}
	for _, host := range standing.Hosts {
		hosts = append(hosts, host.String())
	}
	for _, err := range standing.Ignored {
		ignored = append(ignored, err.Error())
	}
	printSection("Folders outside the workspace", folders)
	printSection("Hosts", hosts)
	if len(ignored) > 0 {
		printSection("Saved, but not honoured", ignored)
	}
	printPolicy(cfg.Sources.Policy)
	notify(cfg.Notices()...)
	return nil
}

func printSection(title string, lines []string) {
	fmt.Printf("\n%s:\n", title)
	if len(lines) == 0 {
		fmt.Println("  none")
	}
	for _, line := range lines {
		fmt.Println(" ", plain.Exact(line))
	}
}

type levelCmd struct {
	Name string `arg:"" enum:"auto,ask,review" help:"auto, ask or review."`
}

func (c *levelCmd) Run(g *globals) error {
	return (&configSetCmd{Name: config.PermissionLevel, Value: &c.Name}).Run(g)
}

type allowDirCmd struct {
	Folder string `arg:"" help:"The folder. All that is below it opens too."`
	Write  bool   `help:"Open it for writing too."`
}

func (c *allowDirCmd) Run(g *globals) error {
	pattern, err := folderPattern(c.Folder)
	if err != nil {
		return err
	}
	return addGrant(g, approvals.Grant{Pattern: pattern, Write: c.Write})
}

// folderPattern returns the pattern for the folder that a path really leads to.
func folderPattern(path string) (string, error) {
	folder, err := filepath.Abs(strings.TrimSuffix(path, "*"))
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder", folder)
	}
	return approvals.Folder{Path: folder}.Pattern(), nil
}

type allowHostCmd struct {
	Host string `arg:"" help:"A host, *.domain or host:port."`
}

func (c *allowHostCmd) Run(g *globals) error {
	if _, err := approvals.ParseHost(c.Host); err != nil {
		return err
	}
	return addGrant(g, approvals.Grant{Host: c.Host})
}

func addGrant(g *globals, grant approvals.Grant) error {
	_, grants, err := g.grants()
	if err == nil {
		err = grants.Add(grant)
	}
	if err == nil {
		fmt.Println("Saved:", plain.Exact(grant.String()))
	}
	return err
}

type revokeCmd struct {
	Grant string `arg:"" optional:"" help:"A folder or host, as 'marex permissions' lists it."`
	All   bool   `help:"Revoke every saved grant."`
}

// Validate is called by kong.
func (c *revokeCmd) Validate() error {
	if c.All == (c.Grant != "") {
		return errors.New("name one folder or host, or give --all")
	}
	return nil
}

func (c *revokeCmd) Run(g *globals) error {
	cfg, grants, err := g.grants()
	if err != nil {
		return err
	}
	saved, err := grants.List()
	if err != nil {
		return err
	}
	found := c.All
	for _, grant := range saved {
		if !c.All && !c.names(grant, cfg.Home()) {
			continue
		}
		if err := grants.Revoke(grant); err != nil {
			return err
		}
		found = true
		fmt.Println("Revoked:", plain.Exact(grant.Pattern+grant.Host))
	}
	if !found {
		return withHint(fmt.Errorf("there is no grant for %s", c.Grant), "`marex permissions` lists them")
	}
	for _, name := range []string{config.ExternalDirAllow, config.NetworkAllow} {
		if variable := cfg.Overridden(name); variable != "" {
			notify(variable + " is set, and what it lists stays granted")
		}
	}
	return nil
}

// names reports whether the argument is the grant, as it is saved or in another spelling.
func (c *revokeCmd) names(grant approvals.Grant, home string) bool {
	if c.Grant == grant.Pattern+grant.Host {
		return true
	}
	if grant.Host != "" {
		named, namedErr := approvals.ParseHost(c.Grant)
		saved, savedErr := approvals.ParseHost(grant.Host)
		return namedErr == nil && savedErr == nil && named.String() == saved.String()
	}
	saved, err := approvals.Places{Home: home}.Folder(grant.Pattern)
	written, _ := filepath.Abs(strings.TrimSuffix(c.Grant, "*"))
	resolved, _ := filepath.EvalSymlinks(written)
	return err == nil && (saved == written || saved == resolved)
}
