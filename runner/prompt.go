package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail/shellquote"
	"marex/risk"
	"marex/runner/internal/notes"
)

// asker puts a call's questions to the user, both before the call runs and while it does.
type asker struct {
	*invocation
	// verdict is the one proposed, or once the call runs the one in force.
	verdict verdict
	// timeout is the running call's, which stands still during a question.
	timeout countdown
}

// approveAll raises the requests that come before the call runs, and returns who allowed them.
func (a *asker) approveAll(requests []approvals.Request) (by Decider, err error) {
	for _, request := range requests {
		// The details take work in the jail, which is wasted unless a person will look.
		if a.runner.options.Queue.Attended() && !a.grants().Covers(request) {
			if err := a.addDetails(&request); err != nil {
				return "", err
			}
		}
		answer := a.ask(request)
		if !answer.Allowed() {
			for _, instead := range a.action.Rating.Instead() {
				a.note("%s", instead)
			}
			return "", refuse(deciderFor(answer.Ending), "%s", a.whyRefused(request, answer))
		}
		if by != ByUser {
			by = deciderFor(answer.Ending)
		}
	}
	return by, nil
}

// addDetails adds the diff and the warnings to a request.
func (a *asker) addDetails(request *approvals.Request) (err error) {
	rating := a.action.Rating
	if a.action.diff != nil {
		path := a.action.needs.paths[0]
		request.Path, request.Target, request.Write = path.given, path.target, true
		// The tool request comes last, so by then any outside or protected file has been approved.
		if request.Diff, err = a.action.diff(a.invocation, a.verdict.policy, request.Kind == approvals.KindTool); err != nil {
			return err
		}
		if request.Kind != approvals.KindTool && a.call.Name == toolWrite {
			request.Warnings = []string{"This replaces whatever the file holds now, which has not been read."}
		}
	}
	if request.Kind == approvals.KindTool && rating.Level == risk.Dangerous {
		request.Warnings = append(request.Warnings, a.runner.impact(a.ctx, rating)...)
	}
	if request.Kind == approvals.KindTool && request.Grant != nil && a.action.needs.shell {
		request.CommandGrant = a.grants().OfferCommand(a.action.Subject)
	}
	for _, reason := range rating.Irreversible() {
		request.Warnings = append(request.Warnings, fmt.Sprintf("Undo cannot take this back: %s.", reason))
	}
	request.Warnings = slices.Concat(request.Warnings, rating.Instead(), a.verdict.undoWarnings())
	return nil
}

// undoWarnings returns a sentence if the call can change files that the jail cannot journal.
func (v verdict) undoWarnings() []string {
	why := v.jail.Status().Unsupervised
	if why == "" || !v.policy.writes() {
		return nil
	}
	return []string{fmt.Sprintf("What this changes cannot be undone, because the jail has no supervisor here (%s).", why)}
}

// ask fills in what every request of the call shares, settles the request and records how.
func (a *asker) ask(request approvals.Request) approvals.Verdict {
	request.Tool, request.CallID, request.Command = a.call.Name, a.call.ID, a.action.Subject
	if request.Agent = a.call.Agent; request.Kind != approvals.KindPush { // a push is rated by what it sends
		request.Level, request.Reasons = a.action.Rating.Level, a.action.Rating.Reasons
	}
	if request.Opens == nil {
		request.Opens = a.verdict.policy.opens()
	}
	verdict := approvals.Verdict{Ending: approvals.Unattended}
	if !a.action.commandLine {
		// The user sees exactly what would run. A diff may go to another agent's window, and shows no secret.
		shown := redactValue(a.runner.apiKeys(), request)
		shown.Diff = a.runner.keyring().redact(request.Diff)
		shown.Grant, shown.CommandGrant = request.Grant, request.CommandGrant // they may be saved, so they must stay exact
		resume := a.timeout.pause()
		verdict = a.runner.options.Queue.Ask(a.ctx, shown, a.grants())
		resume()
	}
	approval := Approval{
		Kind:     request.Kind,
		Subject:  cmp.Or(request.Remote, request.Credential, request.Host, request.Target),
		Write:    request.Write,
		Ending:   verdict.Ending,
		Feedback: verdict.Feedback,
	}
	switch {
	case verdict.Ending == approvals.TimedOut:
		a.unanswered.Store(true)
	case verdict.Ending == approvals.AllowedAlways:
		approval.Remembered = verdict.Remembered
	case verdict.Allowed() && verdict.Err != nil:
		a.note("This was allowed only once, because the grant could not be saved: %v. Tell the user.", verdict.Err)
	}
	if request.Kind == approvals.KindTool {
		approval.Subject = request.Tool
	}
	a.approvals.add(approval)
	return verdict
}

func deciderFor(ending approvals.Ending) Decider {
	switch ending {
	case approvals.Granted:
		return ByGrant
	case approvals.TimedOut:
		return ByTimeout
	case approvals.Unattended:
		return ByNoInterface
	case approvals.Cancelled:
		return ByCancel
	default:
		return ByUser
	}
}

// whyRefused tells the model what was not allowed, by whom, and what to do.
func (a *asker) whyRefused(request approvals.Request, verdict approvals.Verdict) string {
	what, remedy := a.describe(request)
	switch verdict.Ending {
	case approvals.Refused:
		if verdict.Feedback == "" {
			return fmt.Sprintf("The user refused %s. Do not try to reach the same end another way.", what)
		}
		return fmt.Sprintf("The user refused %s, and said: %s", what, verdict.Feedback)
	case approvals.TimedOut:
		return fmt.Sprintf("Refused: the prompt for %s timed out with no answer from the user.", what)
	case approvals.Cancelled:
		return fmt.Sprintf("Cancelled while waiting for approval of %s.", what)
	}
	why := "no interface is attached to ask on"
	if verdict.Err != nil {
		why = fmt.Sprintf("the prompt failed (%v)", verdict.Err)
	}
	return fmt.Sprintf("Refused: %s needs the user's approval, and %s. %s", what, why, remedy)
}

// describe names what a request asks for, and how the user can allow it with no prompt.
// It uses the path as given, since the real one could tell what exists outside.
func (a *asker) describe(request approvals.Request) (what, remedy string) {
	verb := "reading "
	if request.Write {
		verb = "writing "
	}
	remedy = "The user can approve it in an interactive session."
	switch request.Kind {
	case approvals.KindOutside:
		if request.Grant != nil {
			remedy = "The user can add its folder, as FOLDER/*, to externalDirAllow."
			if _, readable := a.grants().Standing().Folder(request.Target, false); readable {
				remedy = "The user can take its folder out of externalDirReadOnly."
			}
		}
		if (notes.Explainer{Jail: a.verdict.jail, Workspace: a.runner.workspace}).MayMeanJailTemp(request.Path) {
			remedy += " (The jail has a /tmp of its own: Bash reaches that one with no prompt.)"
		}
		return verb + request.Path + " (outside the workspace)", remedy
	case approvals.KindProtected:
		// Not the request's own grant, which would tell whether the file exists.
		if grant := a.grants().OfferReveal(request.Target); grant != nil && !request.Write {
			remedy = "The user can approve it in an interactive session, or run: marex permissions add reveal " + shellquote.Join(grant.Entries...)
		}
		return verb + request.Path + " (a hidden or protected name)", remedy
	case approvals.KindHost:
		return "the connection to " + request.Host, fmt.Sprintf("The user can add %q to networkAllow.", request.Grant.Host)
	case approvals.KindCredential:
		return "the use of the credential " + request.Credential, "The user can allow it with --credential " + request.Credential
	case approvals.KindRemote:
		return "the login at " + request.Remote, remedy
	case approvals.KindPush:
		return "the push of " + listSome(request.Refs) + " to " + request.Remote, remedy
	case approvals.KindSignature:
		return "signing with the user's key", remedy
	case approvals.KindIrreversible:
		return "a change to " + request.Target + " that undo could not take back", remedy
	}
	switch {
	case request.EachTime:
		remedy = request.Warnings[0] + " Spell the command out."
	case a.action.Rating.Level == risk.Medium:
		remedy = "The user can allow such calls with --level auto."
	}
	if request.Grant != nil && a.action.needs.shell {
		if grant := a.grants().OfferCommand(a.action.Subject); grant != nil {
			remedy += " To allow just this command, they can add to commandAllow: " + strings.Join(grant.Entries, ", ")
		}
	}
	what = fmt.Sprintf("this %s call (%s", a.call.Name, a.action.Rating.Level)
	if reasons := a.action.Rating.Reasons; len(reasons) > 0 {
		what += ": " + reasons[0].String()
	}
	return what + ")", remedy
}
