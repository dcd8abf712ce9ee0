package cli

import (
	"fmt"
	"text/tabwriter"

	"github.com/alecthomas/kong"
)

const rootExamples = `Examples:
  marex                                          open the terminal UI in this folder
  marex "why does the build fail?"               open it with a first message
  marex -p "fix the failing test" --level auto   run one turn without it
  marex run -- npm test                          run any command in the jail
  marex undo                                     take back the last turn or run
  marex demo                                     watch it work, with no key or model`

// printHelp is kong's help. At the top level it adds the default command's flags, and examples.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	if err := kong.DefaultHelpPrinter(options, ctx); err != nil || ctx.Selected() != nil {
		return err
	}
	table := tabwriter.NewWriter(ctx.Stdout, 0, 0, 4, ' ', 0)
	fmt.Fprintln(table, "\nFlags without a command:")
	for _, flag := range ctx.Model.DefaultCmd.Flags {
		indent := "      "
		if flag.Short != 0 {
			indent = "  "
		}
		fmt.Fprintf(table, "%s%s\t%s\n", indent, flag, flag.Help)
	}
	fmt.Fprintf(table, "\n%s\n", rootExamples)
	return table.Flush()
}

// helpCommand returns the command line that explains the selected command.
func helpCommand(parsed *kong.Context) string {
	if parsed == nil || parsed.Selected() == nil || parsed.Selected() == parsed.Model.DefaultCmd {
		return "marex --help"
	}
	return parsed.Selected().FullPath() + " --help"
}
