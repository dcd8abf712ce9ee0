package tui

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"syscall"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/sys/unix"

	"marex/internal/front/tui/styled"
)

// OfferWorkspace asks whether the root of a repository is to be the workspace, in place of the
// current folder below it. It comes before [Run], since a session belongs to one workspace.
func OfferWorkspace(root, current string) (use, remember bool, err error) {
	// What was typed ahead is the start of a message, and must not count as an answer.
	_ = unix.IoctlSetInt(int(os.Stdin.Fd()), unix.TCFLSH, unix.TCIFLUSH)
	offer := &workspaceOffer{root: root, current: current}
	if _, err = tea.NewProgram(offer, tea.WithColorProfile(colors())).Run(); errors.Is(err, tea.ErrInterrupted) {
		err = Killed{syscall.SIGINT}
	} else if err == nil && !offer.answered {
		err = Killed{syscall.SIGTERM}
	}
	return offer.use, offer.remember, err
}

type workspaceOffer struct {
	root, current           string
	width                   int
	answered, use, remember bool
}

func (o *workspaceOffer) Init() tea.Cmd { return nil }

func (o *workspaceOffer) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		o.width = msg.Width
	case tea.KeyPressMsg:
		switch key := strings.ToLower(msg.String()); key {
		case "ctrl+c", "ctrl+d":
			return o, tea.Interrupt
		case "y", "a", "n", "v", "esc", "enter":
			if !o.answered {
				o.answered, o.use, o.remember = true, key == "y" || key == "a", key == "a" || key == "v"
			}
			return o, tea.Quit
		}
	}
	return o, nil
}

func (o *workspaceOffer) View() tea.View {
	if o.answered {
		return tea.NewView("")
	}
	const key = styled.Bold | styled.Cyan
	width := cmp.Or(o.width, 80)
	rows := styled.Wrap(width, styled.Bold.Of("Use the repository's root as the workspace?"))
	rows = append(rows, styled.Wrap(width, styled.ExactLine(styled.Cyan, o.root)...)...)
	rows = append(rows, styled.Wrap(width, styled.ExactLine(styled.Normal,
		"The agent can then use git, and read and change all of it. Commands still start in "+strings.TrimPrefix(o.current, o.root+"/")+".")...)...)
	rows = append(rows, "")
	rows = append(rows, styled.Wrap(width, key.Of("[y]"), styled.Normal.Of(" Yes   "), key.Of("[a]"), styled.Normal.Of(" Always   "),
		key.Of("[n]"), styled.Normal.Of(" No, only this folder   "), key.Of("[v]"), styled.Normal.Of(" Never"))...)
	return tea.NewView(strings.Join(rows, "\n"))
}
