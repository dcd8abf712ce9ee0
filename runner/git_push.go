package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"marex/approvals"
	"marex/jail"
	"marex/jail/shellquote"
	"marex/risk"
	"marex/runner/internal/gitwire"
	"marex/runner/internal/tools"
)

const (
	rejectionReason = "marex did not allow it"
	// maxPushes is the most pushes that one call may send.
	maxPushes = 64
	// maxShownCommits is the most commits that a prompt lists for one ref.
	maxShownCommits = 50
	historyTimeout  = 30 * time.Second
)

// pushAsksInstead reports whether a command needs no prompt of its own, since all that needs one is a push that marex will read.
func pushAsksInstead(inv *invocation, tool approvals.Request) bool {
	r := inv.runner
	if !inv.action.needs.shell || r.options.Git == nil || tool.EachTime || len(inv.action.needs.paths) > 0 {
		return false
	}
	if slices.Contains(allowedEnv(inv), "GIT_SSH_COMMAND") { // git then runs an ssh in the jail, whose push marex cannot read
		return false
	}
	config := r.readGitConfig()
	if slices.ContainsFunc(config.remotes, func(remote approvals.Remote) bool { return !isAmong(remote, r.git.own) }) {
		return false
	}
	rest, ok := risk.WithoutPushes(inv.action.Subject, r.dir, config.checked)
	if !ok || rest == "" {
		return ok
	}
	rating := risk.Command(rest)
	rating.Level = max(rating.Level, risk.Medium) // it runs with the workspace writable
	tool.Tool, tool.Level, tool.Command = inv.call.Name, rating.Level, rest
	return rating.Level < risk.Dangerous && (risk.Decide(rating, inv.level, r.options.DangerousCommands) == risk.Allow || inv.grants().Covers(tool))
}

// refChange is an update, with what the commits themselves say of it.
type refChange struct {
	gitwire.Update
	// commits has a line for each of the first commits that the ref gains.
	commits []string
	// forced is set unless the update is proved to be a fast-forward.
	forced bool
}

func (c refChange) isDangerous() bool { return c.forced || c.New.IsZero() }

// branch returns the name of a branch that is created or fast-forwarded, which alone pushAllow can cover.
func (c refChange) branch() (string, bool) {
	name, ok := strings.CutPrefix(c.Ref, "refs/heads/")
	return name, ok && !c.isDangerous()
}

// sentPush is a push that went on to the server.
type sentPush struct {
	remote  approvals.Remote
	push    *gitwire.Push
	changes []refChange
	report  *gitwire.Answer
}

// accepted counts an update as made unless the server has said otherwise.
func (s sentPush) accepted() (pushes []Push) {
	unlessZero := func(id gitwire.ID) string {
		if id.IsZero() {
			return ""
		}
		return string(id)
	}
	rejected := s.report.Rejected(s.push)
	for _, c := range s.changes {
		if !rejected[c.Ref] {
			pushes = append(pushes, Push{s.remote.String(), c.Ref, unlessZero(c.Old), unlessZero(c.New), c.forced, c.New.IsZero()})
		}
	}
	return pushes
}

// forget drops the record of a push that the server turned away whole.
func (g *gitCall) forget(report *gitwire.Answer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sent = slices.DeleteFunc(g.sent, func(sent sentPush) bool { return sent.report == report })
}

// admitPush reads a push from the client and, if it is allowed, returns what to send the server. The caller must copy
// the server's answer to report. With an error, the push is nil if it could not be read.
func (g *gitCall) admitPush(remote approvals.Remote, dir string, client io.Reader, listing, report *gitwire.Answer) (*gitwire.Push, io.Reader, error) {
	push, err := gitwire.ReadPush(client)
	if err != nil {
		if !errors.Is(err, io.EOF) {
			g.note("Nothing was pushed to %s: %v.", remote, err)
		}
		return nil, nil, err
	}
	if len(push.Updates) > 0 {
		err = g.decidePush(sentPush{remote: remote, push: push, report: report}, dir, listing.Tips())
	}
	var objects io.Reader
	if err == nil {
		objects, err = push.Objects(client)
	}
	if err != nil {
		g.forget(report)
		g.note("%v", err)
		return push, nil, err
	}
	report.Reset()
	return push, io.MultiReader(strings.NewReader(push.Encode()), objects), nil
}

// decidePush records the push if it is allowed. Pushes take turns, so that only one's history is in memory.
func (g *gitCall) decidePush(sent sentPush, dir string, tips []gitwire.ID) error {
	g.deciding.Lock()
	defer g.deciding.Unlock()
	if g.pushes, g.refs = g.pushes+1, g.refs+len(sent.push.Updates); g.pushes > maxPushes || g.refs > gitwire.MaxUpdates {
		return fmt.Errorf("one call may make at most %d pushes, with %d refs in all: push the rest in another", maxPushes, gitwire.MaxUpdates)
	}
	sent.changes = g.examine(sent.push, dir, tips)
	if err := g.allowPush(sent.remote, sent.push.Options, sent.changes); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sent = append(g.sent, sent)
	return nil
}

// examine reads the commits of each update. tips are commits that the server has.
func (g *gitCall) examine(push *gitwire.Push, dir string, tips []gitwire.ID) (changes []refChange) {
	history, stop := g.openHistory(dir)
	defer stop()
	for _, update := range push.Updates {
		change := refChange{Update: update}
		switch {
		case update.New.IsZero():
		case update.Old.IsZero():
			change.commits = describeRange(history.Range(update.New, tips...))
		default:
			added := history.Range(update.New, update.Old)
			change.commits = describeRange(added)
			change.forced = update.New != update.Old && (strings.HasPrefix(update.Ref, "refs/tags/") || !added.Follows(update.Old))
		}
		changes = append(changes, change)
	}
	return changes
}

// openHistory starts a reader of objects, with a read-only workspace and no network. If that fails, no commit can be read.
func (g *gitCall) openHistory(dir string) (history *gitwire.History, stop func()) {
	unreadable := gitwire.NewHistory(io.Discard, strings.NewReader(""))
	command := jail.Command{Args: []string{"git", "cat-file", "--batch"}, Dir: dir, Env: []string{"GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1"}}
	requests, stdin, err := tools.Pipe(1)
	if err != nil {
		return unreadable, func() {}
	}
	defer stdin.Close()
	replies, stdout, err := tools.Pipe(0)
	if err != nil {
		return unreadable, func() { requests.Close() }
	}
	defer stdout.Close()
	ctx, cancel := context.WithTimeout(g.ctx, historyTimeout)
	context.AfterFunc(ctx, func() {
		requests.Close()
		replies.Close()
	})
	command.Stdin, command.Stdout = stdin, stdout
	process, err := g.jail.Start(command)
	if err != nil {
		return unreadable, cancel
	}
	return gitwire.NewHistory(requests, replies), func() {
		cancel()
		process.Kill()
		_, _ = process.Wait() // what it has sent has been checked
	}
}

// pushPatterns looks at the grants afresh, so that a long job follows the user's changes to them.
func (g *gitCall) pushPatterns() []string {
	return slices.Concat(g.action.needs.pushes, g.grants().Standing().Entries[approvals.PushAllow])
}

// allowPush decides on all of a push at once, asking unless the patterns cover every ref.
func (g *gitCall) allowPush(remote approvals.Remote, options []string, changes []refChange) error {
	if _, err := g.grants().Check(approvals.GitRemotes, remote.String()); err != nil {
		return refuse(ByAdministrator, "Refused: %w.", err)
	}
	request := approvals.Request{
		Kind: approvals.KindPush, Remote: remote.String(), Level: risk.High, Opens: []string{"exactly these updates, once"},
		Grant: &approvals.Grant{List: approvals.PushAllow, Here: true},
	}
	patterns, covered := g.pushPatterns(), true
	var warnings []string
	for _, change := range changes {
		request.Refs = append(request.Refs, change.Ref)
		request.Details = append(request.Details, change.describe()...)
		name, isPlain := change.branch()
		isPlain = isPlain && len(options) == 0 && isAmong(remote, g.runner.git.own)
		if isPlain && slices.ContainsFunc(patterns, func(pattern string) bool { return approvals.Matches(name, pattern) }) {
			continue
		}
		covered = false
		if entry, err := g.grants().Check(approvals.PushAllow, name); err != nil || entry != name || !isPlain {
			request.Grant = nil
		} else if request.Grant != nil {
			request.Grant.Entries = append(request.Grant.Entries, name)
		}
		if change.isDangerous() {
			request.Level, warnings = risk.Dangerous, append(warnings, change.Ref)
		}
	}
	if covered {
		g.approvals.add(Approval{Kind: approvals.KindPush, Subject: request.Remote, Ending: approvals.Granted})
		return nil
	}
	for _, option := range options {
		request.Details = append(request.Details, "Push option: "+option)
	}
	if warnings != nil {
		request.Warnings = []string{"This overwrites or deletes history on the remote: " + listSome(warnings) + "."}
	}
	if !isAmong(remote, g.runner.git.own) {
		request.Warnings = append(request.Warnings, notOwnRemote)
	}
	request.Warnings = append(request.Warnings, "Undo cannot take a push back.")
	remedy := "--allow-push and pushAllow only create or fast-forward branches of the workspace's remotes, with no push option. " +
		"The user can approve anything else in an interactive session."
	if request.Grant != nil {
		remedy = "To allow it, add --allow-push " + shellquote.Join(request.Grant.Entries[0])
	}
	return g.ask(request, remedy)
}

// listSome names the first few.
func listSome(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// describe returns a line for the ref, and an indented one for each of its commits.
func (c refChange) describe() []string {
	what := "fast-forward " + c.Old.Short() + ".." + c.New.Short()
	switch {
	case c.New.IsZero():
		what = "DELETE, was at " + c.Old.Short()
	case c.Old.IsZero():
		what = "create at " + c.New.Short()
	case c.forced:
		what = "FORCED update " + c.Old.Short() + "..." + c.New.Short()
	}
	return append([]string{c.Ref + ": " + what}, c.commits...)
}

func describeRange(added gitwire.Range) (lines []string) {
	commits := added.Commits
	for _, commit := range commits[:min(len(commits), maxShownCommits)] {
		lines = append(lines, "  "+commit.ID.Short()+" "+commit.Subject)
	}
	if more := len(commits) - maxShownCommits; more > 0 {
		lines = append(lines, fmt.Sprintf("  … and %d more", more))
	}
	if added.Incomplete {
		lines = append(lines, "  … and history that marex could not read in the workspace's repository")
	}
	return lines
}
