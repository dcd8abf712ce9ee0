package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"marex/internal/app"
	"marex/internal/plain"
	"marex/internal/records/store"
)

type cacheCmd struct {
	List  cacheListCmd  `cmd:"" default:"1" help:"Show the size of each workspace's private home and build caches, and of its undo journal."`
	Clear cacheClearCmd `cmd:"" help:"Remove this workspace's caches. The audit log and sessions stay."`
}

func (*cacheCmd) Help() string {
	return `Examples:
  marex cache
  marex cache clear
  marex cache clear --all
  marex cache clear --undo`
}

// withCaches returns the stores of the workspaces that have a private folder or an undo journal.
func withCaches(records *store.Store) ([]*store.Store, error) {
	known, err := records.Known()
	return slices.DeleteFunc(known, func(s *store.Store) bool { return isGone(s.PrivatePath()) && isGone(s.UndoPath()) }), err
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

type cacheListCmd struct{}

func (*cacheListCmd) Run(g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	known, err := withCaches(records)
	if err != nil {
		return err
	}
	if len(known) == 0 {
		fmt.Println("There are no caches.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SIZE\tUNDO\tWORKSPACE\tFOLDER")
	for _, s := range known {
		workspace := plain.Line(s.Workspace())
		if isGone(s.Workspace()) {
			workspace += " (gone)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", treeSize(s.PrivatePath()), treeSize(s.UndoPath()), workspace, plain.Line(s.PrivatePath()))
	}
	return table.Flush()
}

// treeSize adds up the files that it can reach without following a link.
func treeSize(root string) string {
	var total int64
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return fmt.Sprintf("%.1f MB", float64(total)/1e6)
}

type cacheClearCmd struct {
	All  bool `help:"Remove those of every workspace, and the undo journals of workspaces that are gone."`
	Undo bool `help:"Remove the undo journal too, so that no earlier turn can be taken back."`
}

func (c *cacheClearCmd) Run(g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	known, err := withCaches(records)
	if err != nil {
		return err
	}
	withJournal := func(s *store.Store) bool { return (c.Undo || isGone(s.Workspace())) && !isGone(s.UndoPath()) }
	known = slices.DeleteFunc(known, func(s *store.Store) bool {
		return !c.All && s.ID() != records.ID() || isGone(s.PrivatePath()) && !withJournal(s)
	})
	if len(known) == 0 {
		fmt.Println("There is nothing to clear.")
	}
	var failures []error
	for _, s := range known {
		size := treeSize(s.PrivatePath())
		if withJournal(s) {
			size += " and an undo journal of " + treeSize(s.UndoPath())
		}
		if err := app.ClearCaches(s, withJournal(s)); err != nil {
			failures = append(failures, fmt.Errorf("clear the caches of %s: %w", s.Workspace(), err))
		} else {
			fmt.Printf("Cleared %s for %s\n", size, plain.Line(s.Workspace()))
		}
	}
	return errors.Join(failures...)
}
