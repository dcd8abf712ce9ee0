package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"marex/approvals"
	"marex/internal/app"
	"marex/internal/config"
	"marex/internal/plain"
)

type configCmd struct {
	Show   configShowCmd   `cmd:"" default:"1" help:"Show each setting, and where it comes from."`
	Get    configGetCmd    `cmd:"" help:"Print one setting."`
	Set    configSetCmd    `cmd:"" help:"Save a setting."`
	Unset  configUnsetCmd  `cmd:"" help:"Return a setting to its default."`
	Path   configPathCmd   `cmd:"" help:"Print the config file's path."`
	Schema configSchemaCmd `cmd:"" help:"Print the config file's JSON Schema."`
}

func (*configCmd) Help() string {
	return `Examples:
  marex config set baseUrl http://localhost:11434/v1
  marex config set model qwen3-coder
  marex config set apiKey            asks for the key, without echo
  marex config set hide '*.pem,secrets/**'`
}

type configShowCmd struct{}

func (*configShowCmd) Run(g *globals) error {
	cfg, err := g.config()
	if err != nil {
		return err
	}
	fmt.Printf("Config file: %s\n\n", plain.Line(string(cfg.File)))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, setting := range config.All {
		value, origin := setting.Show(&cfg.Settings), cfg.Overridden(setting.Name)
		switch {
		case setting.Name == config.APIKey:
			value = describeKey(cfg)
		case origin != "":
			value += " (from " + origin + ")"
		case value == "" && setting.Default != "":
			value = setting.Default + " (default)"
		}
		fmt.Fprintf(table, "%s\t%s\n", setting.Name, plain.Line(cmp.Or(value, "-")))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	printPolicy(cfg.Sources.Policy)
	notify(cfg.Notices()...)
	return nil
}

func describeKey(cfg *config.Config) string {
	key, err := cfg.Key()
	switch {
	case err != nil:
		return "unusable: " + err.Error()
	case key.Source != "":
		return "set, not shown (from " + key.Source + ")"
	}
	return ""
}

func printPolicy(policy config.Policy) {
	if fixed := policy.Describe(); len(fixed) > 0 {
		fmt.Printf("\nFixed by %s:\n", config.PolicyPath)
		for _, line := range fixed {
			fmt.Println(" ", plain.Line(line))
		}
	}
}

// settingName is an argument that must name a setting.
type settingName string

// Validate is called by kong.
func (n settingName) Validate() error {
	_, err := config.Find(string(n))
	return err
}

type configGetCmd struct {
	Name settingName `arg:"" help:"The setting."`
}

func (c *configGetCmd) Run(g *globals) error {
	cfg, err := g.config()
	if err != nil {
		return err
	}
	setting, err := config.Find(string(c.Name))
	if err == nil {
		fmt.Println(plain.Line(cmp.Or(setting.Show(&cfg.Settings), setting.Default)))
	}
	return err
}

type configSetCmd struct {
	Name    settingName `arg:"" help:"The setting."`
	Value   *string     `arg:"" optional:"" help:"The value. A list has commas between its entries, or is JSON. Leave it out to give apiKey on stdin."`
	KeepKey bool        `help:"Send the saved key to the new baseUrl, though that is another server."`
}

// Validate is called by kong.
func (c *configSetCmd) Validate() error {
	if c.Value == nil && c.Name != config.APIKey {
		return errors.New("expected a setting and its value")
	}
	return nil
}

func (c *configSetCmd) Run(g *globals) error {
	cfg, err := g.config()
	if err != nil {
		return err
	}
	name := string(c.Name)
	value, err := c.value()
	if err == nil {
		err = cfg.Sources.Policy.Permits(name, value)
	}
	if err == nil {
		err = checkGrants(g, cfg, name, value)
	}
	if err != nil {
		return err
	}
	return save(cfg, name, func(draft *config.Draft) error {
		if err := draft.Set(name, value); err != nil {
			return err
		}
		if name == config.BaseURL && !c.KeepKey && draft.KeyIsForAnother(value) {
			return withHint(fmt.Errorf("the saved key is for %s, and would be sent to the new server", draft.Saved.BaseURL),
				"first unset whichever you have of "+strings.Join(config.ServerBound, ", ")+", or add --keep-key")
		}
		return nil
	})
}

// value reads a key that was left off the command line, where other users and the shell's history would see it.
func (c *configSetCmd) value() (string, error) {
	if c.Value != nil {
		return strings.TrimSpace(*c.Value), nil
	}
	key, err := readSecret("API key: ")
	if key = strings.TrimSpace(key); err == nil && key == "" {
		err = withHint(errors.New("no key was given"), "to remove the key: marex config unset apiKey")
	}
	return key, err
}

// checkGrants refuses to save a grant that would not be honoured.
func checkGrants(g *globals, cfg *config.Config, name, value string) error {
	if !config.HoldsGrants(name) {
		return nil
	}
	var proposed config.Settings
	if err := proposed.Set(name, value); err != nil {
		return err
	}
	records, err := g.store()
	if err != nil {
		return err
	}
	trial := approvals.NewGrants(approvals.NewMemoryStore(proposed.Grants(records.Workspace(), cfg.Home())), app.Places(cfg, records), cfg.Sources.Policy.Bounds)
	return errors.Join(trial.Standing().Ignored...)
}

// save changes one setting, and says so if that has no effect for now.
func save(cfg *config.Config, name string, change func(*config.Draft) error) error {
	if err := cfg.File.Update(change); err != nil {
		return err
	}
	if origin := cfg.Overridden(name); strings.HasPrefix(origin, "MAREX_") {
		notify("saved, but " + origin + " overrides it while that variable is set")
	}
	return nil
}

type configUnsetCmd struct {
	Name settingName `arg:"" help:"The setting."`
}

func (c *configUnsetCmd) Run(g *globals) error {
	cfg, err := g.config()
	if err != nil {
		return err
	}
	return save(cfg, string(c.Name), func(draft *config.Draft) error {
		draft.Unset(string(c.Name))
		return nil
	})
}

type configPathCmd struct{}

// Run does not load the file, since its path is most needed when it is malformed.
func (*configPathCmd) Run() error {
	file, err := config.Locate(os.Getenv)
	if err == nil {
		fmt.Println(plain.Line(string(file)))
	}
	return err
}

type configSchemaCmd struct{}

func (*configSchemaCmd) Run() error {
	_, err := io.WriteString(os.Stdout, config.Schema)
	return err
}
