package runner

import (
	"cmp"
	"fmt"

	"marex/approvals"
	"marex/risk"
)

// approve raises one of the requests that come before the call runs.
func (f *flight) approve(act *action, request approvals.Request) error {
	// A diff or the stakes take work in the jail, which is wasted unless a person will look.
	if f.runner.options.Queue.Attended() && !f.grants().Covers(request) {
		if err := f.illustrate(act, &request); err != nil {
			return err
		}
	}
	verdict := f.ask(request)
	by := deciderFor(verdict.Ending)
	if !verdict.Allowed() {
		for _, instead := range f.assessment.Instead() {
			f.note("%s", instead)
		}
		return refuse(by, "%s", f.whyRefused(request, verdict))
	}
	if f.intent.DecidedBy != ByUser {
		f.intent.DecidedBy = by
	}
	return nil
}

// illustrate adds what is at stake to a request.
func (f *flight) illustrate(act *action, request *approvals.Request) error {
	if act.preview != nil {
		path := act.paths[0]
		request.Path, request.Target, request.Write = path.given, path.target, true
		// The tool request comes last, so by then any outside or protected file has been approved.
		diff, err := act.preview(f, request.Kind == approvals.KindTool)
		if err != nil {
			return err
		}
		request.Diff = diff
		if request.Kind != approvals.KindTool && f.intent.Tool == toolWrite {
			request.Warnings = []string{"This replaces whatever the file holds now, which has not been read."}
		}
	}
	if request.Kind == approvals.KindTool && f.assessment.Level == risk.Dangerous {
		request.Warnings = f.runner.stakes(f.ctx, f.assessment)
	}
	for _, reason := range f.assessment.Irreversible() {
		request.Warnings = append(request.Warnings, fmt.Sprintf("Undo cannot take this back: %s.", reason))
	}
	request.Warnings = append(request.Warnings, f.assessment.Instead()...)
	if warning := f.undoWarning(); warning != "" {
		request.Warnings = append(request.Warnings, warning)
	}
	return nil
}

// undoWarning returns a sentence if the call can change files that the jail cannot journal.
func (f *flight) undoWarning() string {
	why := f.jail.Status().Unsupervised
	if why == "" || !f.writes() {
		return ""
	}
	return fmt.Sprintf("What this changes cannot be undone, because the jail has no supervisor here (%s).", why)
}

// ask fills in what every request of the call shares, settles the request and
// records how. The command's timeout stands still meanwhile.
func (f *flight) ask(request approvals.Request) approvals.Verdict {
	request.Tool, request.CallID, request.Command = f.intent.Tool, f.intent.CallID, f.subject
	request.Level, request.Reasons = f.intent.Level, f.intent.Reasons
	request.Diff, request.Warnings = f.keys.redact(request.Diff), f.keys.redactAll(request.Warnings)
	request.Path, request.Target = f.keys.redact(request.Path), f.keys.redact(request.Target)
	if request.Opens == nil {
		request.Opens = f.recordedPolicy().opens()
	}
	verdict := approvals.Verdict{Ending: approvals.Unattended}
	if f.reader != commandLine {
		resume := f.clock.pause()
		verdict = f.runner.options.Queue.Ask(f.ctx, request, f.grants())
		resume()
	}
	approval := Approval{
		Kind:     request.Kind,
		Subject:  cmp.Or(request.Host, request.Target),
		Write:    request.Write,
		Ending:   verdict.Ending,
		Feedback: f.keys.redact(verdict.Feedback),
	}
	switch {
	case verdict.Ending == approvals.AllowedAlways:
		approval.Remembered = request.Grant
	case verdict.Allowed() && verdict.Err != nil:
		f.note("This was allowed only once, because the grant could not be saved: %v. Tell the user.", verdict.Err)
	}
	if request.Kind == approvals.KindTool {
		approval.Subject = request.Tool
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.approvals = append(f.approvals, approval)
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
func (f *flight) whyRefused(request approvals.Request, verdict approvals.Verdict) string {
	what, remedy := f.describe(request)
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
func (f *flight) describe(request approvals.Request) (what, remedy string) {
	verb := "reading "
	if request.Write {
		verb = "writing "
	}
	remedy = "The user can approve it in an interactive session."
	switch request.Kind {
	case approvals.KindOutside:
		if request.Grant != nil {
			remedy = "The user can add its folder, as FOLDER/*, to externalDirAllow."
			if _, readable := f.standing().Folder(request.Target, false); readable {
				remedy = "The user can take its folder out of externalDirReadOnly."
			}
		}
		if f.mayMeanJailTemp(request.Path) {
			remedy += " (The jail has a /tmp of its own: Bash reaches that one with no prompt.)"
		}
		return verb + request.Path + " (outside the workspace)", remedy
	case approvals.KindProtected:
		return verb + request.Path + " (a hidden or protected name)", remedy
	case approvals.KindHost:
		return "the connection to " + request.Host, fmt.Sprintf("The user can add %q to networkAllow.", request.Grant.Host)
	case approvals.KindIrreversible:
		return "a change to " + request.Target + " that undo could not take back", remedy
	}
	if f.assessment.Level == risk.Medium {
		remedy = "The user can allow such calls with --level auto."
	}
	what = fmt.Sprintf("this %s call (%s", f.intent.Tool, f.assessment.Level)
	if reasons := f.intent.Reasons; len(reasons) > 0 {
		what += ": " + reasons[0].String()
	}
	return what + ")", remedy
}

// askIrreversible decides whether a change that the journal cannot keep goes ahead.
func (f *flight) askIrreversible(path, cause string) bool {
	if !f.callbacks.enter() {
		return false
	}
	defer f.callbacks.leave()
	request := approvals.Request{
		Kind: approvals.KindIrreversible, Path: path, Target: path, Write: true,
		Warnings: []string{
			"Undo cannot keep what this change would lose: " + cause + ".",
			"A yes also covers the rest of this command. The setting " + quotaSetting + " is the size of the journal.",
		},
	}
	verdict := f.ask(request)
	if verdict.Ending == approvals.Refused {
		f.note("%s", f.whyRefused(request, verdict))
	}
	return verdict.Allowed()
}
