package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	AllowHost allowHostCmd       `cmd:"" help:"Allow connections to a host, in every workspace."`
	Add       addCmd             `cmd:"" help:"Add a host, hidden file or command to one of this workspace's lists."`
	Revoke    revokeCmd          `cmd:"" help:"Forget saved grants. Running sessions lose them at their next call."`
}

func (*permissionsCmd) Help() string {
	return `Examples:
  marex permissions level auto
  marex permissions allow-host proxy.golang.org
  marex permissions allow-dir ~/src/shared --write
  marex permissions add commandAllow 'npm test'
  marex permissions add commandDeny 'terraform apply' --everywhere
  marex permissions revoke proxy.golang.org`
}

// grants returns the grants of this workspace, then those of each other that the config names, by folder.
func (g *globals) grants() (*config.Config, []workspaceGrants, error) {
	cfg, err := g.config()
	if err != nil {
		return nil, nil, err
	}
	records, err := g.store()
	if err != nil {
		return nil, nil, err
	}
	places := app.Places(cfg, records)
	all := []workspaceGrants{{places.Workspace, app.Grants(cfg, places)}}
	for _, places.Workspace = range cfg.WorkspaceFolders() {
		if places.Workspace != records.Workspace() {
			all = append(all, workspaceGrants{places.Workspace, app.Grants(cfg, places)})
		}
	}
	return cfg, all, nil
}

type workspaceGrants struct {
	folder string
	*approvals.Grants
}

// own returns the grants that hold in this workspace alone.
func (w workspaceGrants) own() ([]approvals.Grant, error) {
	saved, err := w.List()
	return slices.DeleteFunc(saved, func(grant approvals.Grant) bool { return !grant.Here }), err
}

type permissionsListCmd struct{}

func (*permissionsListCmd) Run(g *globals) error {
	cfg, all, err := g.grants()
	if err != nil {
		return err
	}
	saved, err := all[0].List()
	if err != nil {
		return err
	}
	fmt.Printf("Level: %s", cfg.PermissionLevel)
	if origin := cfg.Overridden(config.PermissionLevel); origin != "" {
		fmt.Printf(" (from %s)", origin)
	}
	fmt.Println()

	standing := all[0].Standing()
	var folders, ignored []string
	for _, folder := range standing.Folders {
		access := "read"
		if folder.Write {
			access = "write"
		}
		folders = append(folders, fmt.Sprintf("%-5s  %s", access, folder.Pattern()))
	}
	for _, err := range standing.Ignored {
		ignored = append(ignored, err.Error())
	}
	printSection("Folders outside the workspace", folders)
	for _, list := range approvals.Lists {
		printSection(list.Title, entryLines(list, saved, standing))
	}
	if err := printServers(cfg, all[0].folder); err != nil {
		return err
	}
	if others := otherWorkspaces(all[1:]); len(others) > 0 {
		printSection("Other workspaces", others)
	}
	if len(ignored) > 0 {
		printSection("Saved, but not honoured", ignored)
	}
	printPolicy(cfg.Sources.Policy)
	notify(cfg.Notices()...)
	return nil
}

// entryLines lists the honoured entries of a list, each with where it holds.
func entryLines(list approvals.List, saved []approvals.Grant, standing approvals.Standing) (lines []string) {
	rest := slices.Clone(standing.Entries[list.Key])
	for _, grant := range saved {
		if other, entries, _ := grant.Listed(); other.Key == list.Key {
			if i := slices.IndexFunc(rest, func(entry string) bool { return list.Same(entry, entries[0]) }); i >= 0 {
				scope := "everywhere"
				if grant.Here {
					scope = "here"
				}
				lines, rest = append(lines, fmt.Sprintf("%-10s  %s", scope, rest[i])), slices.Delete(rest, i, i+1)
			}
		}
	}
	for _, entry := range rest { // The administrator's, and those of a workspace above this one.
		lines = append(lines, "inherited   "+entry)
	}
	return lines
}

func otherWorkspaces(others []workspaceGrants) (lines []string) {
	for _, other := range others {
		if own, _ := other.own(); len(own) > 0 { // The caller has just read the same file.
			lines = append(lines, fmt.Sprintf("%s (%d)", other.folder, len(own)))
		}
	}
	return lines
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
	Name anyCase `arg:"" enum:"auto,ask,review" help:"auto, ask or review."`
}

// anyCase is an argument with fixed values, which may be typed in any letter case.
type anyCase string

// UnmarshalText is called by kong.
func (c *anyCase) UnmarshalText(text []byte) error {
	*c = anyCase(strings.ToLower(string(text)))
	return nil
}

func (c *levelCmd) Run(g *globals) error {
	return (&configSetCmd{Name: config.PermissionLevel, Value: (*string)(&c.Name)}).Run(g)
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

type addCmd struct {
	List       approvals.Key `arg:"" help:"The list, as the config names it, such as networkAllow, reveal, commandAllow or commandDeny."`
	Entry      string        `arg:"" help:"The entry. Quote a command as one argument."`
	Everywhere bool          `help:"Save it for every workspace."`
}

func (c *addCmd) Run(g *globals) error {
	var keys []string
	for _, list := range approvals.Lists {
		if strings.EqualFold(string(list.Key), string(c.List)) {
			return addGrant(g, list.Grant(c.Entry, !c.Everywhere))
		}
		keys = append(keys, string(list.Key))
	}
	return withHint(fmt.Errorf("there is no list %q", c.List), "name one of "+strings.Join(keys, ", "))
}

func addGrant(g *globals, grant approvals.Grant) error {
	_, all, err := g.grants()
	if err == nil {
		err = all[0].Add(grant)
	}
	if err == nil {
		fmt.Println("Saved:", plain.Exact(grant.String()))
	}
	return err
}

type revokeCmd struct {
	Grant string `arg:"" optional:"" help:"A folder, an entry, an MCP server or another workspace, as 'marex permissions' lists it."`
	All   bool   `help:"Revoke every saved grant, in every workspace. commandDeny stays."`
}

// Validate is called by kong.
func (c *revokeCmd) Validate() error {
	if c.All == (c.Grant != "") {
		return errors.New("name one grant, or give --all")
	}
	return nil
}

func (c *revokeCmd) Run(g *globals) error {
	cfg, all, err := g.grants()
	if err != nil {
		return err
	}
	found, err := c.revokeServers(cfg, all[0].folder)
	if err != nil {
		return err
	}
	for i, workspace := range all {
		chosen, err := c.choose(workspace, i == 0, cfg.Home())
		if err != nil {
			return err
		}
		for _, grant := range chosen {
			if err := workspace.Revoke(grant); err != nil {
				return err
			}
			found = true
			revoked := grant.Pattern
			if list, entries, ok := grant.Listed(); ok {
				revoked = fmt.Sprintf("%s (%s)", entries[0], list.Key)
			}
			if grant.Here {
				revoked += " in " + workspace.folder
			}
			fmt.Println("Revoked:", plain.Exact(revoked))
		}
	}
	if !found && !c.All {
		return withHint(fmt.Errorf("there is no grant for %s", c.Grant), "`marex permissions` lists them")
	}
	for _, setting := range config.All {
		if variable := cfg.Overridden(setting.Name); variable != "" && (config.HoldsGrants(setting.Name) || setting.Name == config.MCPServers) {
			notify(variable + " is set, and what it lists stays granted")
		}
	}
	return nil
}

// choose returns what to revoke in one workspace. A restriction goes only when it is named
// and no grant has the same name, so that taking a grant away never allows more.
func (c *revokeCmd) choose(workspace workspaceGrants, current bool, home string) (chosen []approvals.Grant, err error) {
	saved, err := workspace.own()
	if current {
		saved, err = workspace.List()
	}
	var restrictions []approvals.Grant
	whole := c.All || !current && filepath.Clean(c.Grant) == workspace.folder
	for _, grant := range saved {
		named := current && c.names(grant, home)
		switch list, _, _ := grant.Listed(); {
		case list.Restricts && named:
			restrictions = append(restrictions, grant)
		case !list.Restricts && (named || whole):
			chosen = append(chosen, grant)
		}
	}
	if len(chosen) == 0 {
		return restrictions, err
	}
	return chosen, err
}

// names reports whether the argument is the grant, as it is saved or in another spelling.
func (c *revokeCmd) names(grant approvals.Grant, home string) bool {
	if list, entries, ok := grant.Listed(); ok {
		return list.Same(c.Grant, entries[0])
	}
	if c.Grant == grant.Pattern {
		return true
	}
	saved, err := approvals.Places{Home: home}.Folder(grant.Pattern)
	written, _ := filepath.Abs(strings.TrimSuffix(c.Grant, "*"))
	resolved, _ := filepath.EvalSymlinks(written)
	return err == nil && (saved == written || saved == resolved)
}
