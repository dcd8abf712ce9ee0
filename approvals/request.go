// Package approvals asks a person whether a call may go ahead, and remembers the answers.
//
// A [Queue] shows one [Request] at a time on whichever front end is attached,
// and refuses at once when none is. [Grants] holds what the answer "always"
// remembered: tools until the process exits, folders and the [Lists] in a [Store].
// [Bounds] is what an administrator lets users approve at all.
package approvals

import "marex/risk"

// Kind names what a request asks for.
type Kind string

// The kinds of request.
const (
	KindTool         Kind = "tool"       // a call whose level needs a person's say
	KindOutside      Kind = "outside"    // a path outside the workspace
	KindHost         Kind = "host"       // a connection, which waits for the answer
	KindProtected    Kind = "protected"  // a hidden or protected file
	KindIrreversible Kind = "unkept"     // a change that undo could not take back, which waits for the answer
	KindCredential   Kind = "credential" // a request with a credential, which waits for the answer
	KindRemote       Kind = "remote"     // git's use of the user's login at a remote
	KindPush         Kind = "push"       // the refs of a push, which has not reached the server yet
	KindSignature    Kind = "signature"  // a commit or tag that waits to be signed
)

// Request is one question, with all that a person needs to answer it. Any of
// its text may come from a model or a file, and must be shown as plain text.
type Request struct {
	Kind Kind
	// Tool and CallID name the call that raised the request.
	Tool, CallID string
	// Agent names the subagent that made the call, if one did.
	Agent string
	// Level and Reasons are the risk engine's rating of that call.
	Level   risk.Level
	Reasons []risk.Reason
	// Command is the whole shell command, URL or search query, if the call has one.
	Command string
	// Diff is the change that Write or Edit would make, as a unified diff.
	Diff string
	// Path is the path as the call gave it, and Target where it really leads.
	Path, Target string
	// Write reports whether the target would be changed, rather than read.
	Write bool
	// Host is the "host:port" of a connection.
	Host string
	// Credential names the credential that would be sent to Host.
	Credential string
	// Remote is the URL of a git remote, and Refs names those that a push would change there.
	Remote string
	Refs   []string
	// Details holds the lines to show below Command: the updates and commits of a push, or what would be signed.
	Details []string
	// Opens says what the kernel will allow after a yes, a phrase for each thing.
	Opens []string
	// Warnings says, a sentence each, what is at stake, what undo cannot bring
	// back, and what cannot work in the jail.
	Warnings []string
	// Grant is what [Always] would remember; nil when that answer is not offered.
	Grant *Grant
	// CommandGrant is the same for [AlwaysCommand].
	CommandGrant *Grant
	// EachTime is set when no grant may settle the request.
	EachTime bool
}

// Remembers returns what a choice would remember, or nil.
func (r Request) Remembers(choice Choice) *Grant {
	switch choice {
	case Always:
		return r.Grant
	case AlwaysCommand:
		return r.CommandGrant
	default:
		return nil
	}
}

// Title returns the question as a short heading.
func (r Request) Title() string {
	if r.Agent != "" {
		return "Subagent " + r.Agent + ": " + r.question()
	}
	return r.question()
}

func (r Request) question() string {
	verb := "Read"
	if r.Write {
		verb = "Write"
	}
	switch r.Kind {
	case KindOutside:
		return verb + " outside the workspace?"
	case KindProtected:
		return verb + " a protected file?"
	case KindHost:
		return "Connect to " + r.Host + "?"
	case KindCredential:
		return "Use the credential " + r.Credential + "?"
	case KindRemote:
		return "Log in to this remote as you?"
	case KindPush:
		return "Push these refs?"
	case KindSignature:
		return "Sign with your key?"
	case KindIrreversible:
		return "Make a change that cannot be undone?"
	default:
		return "Allow " + r.Tool + "?"
	}
}

// Choice is one of the answers. The zero value refuses.
type Choice int

// The choices.
const (
	Refuse Choice = iota
	Once
	Always        // counts as Once when the request has no Grant
	AlwaysCommand // this command in this workspace; counts as Once when the request has no CommandGrant
)

// Answer is what a person said.
type Answer struct {
	Choice Choice
	// Feedback, given with a refusal, goes back to the model.
	Feedback string
}

// Ending says how a request was settled. The zero value refuses.
type Ending string

// The endings.
const (
	AllowedOnce   Ending = "once"         // the person allowed it once
	AllowedAlways Ending = "always"       // the person allowed it, and the grant was remembered
	Granted       Ending = "grant"        // an earlier grant covers it, so nobody was asked
	Refused       Ending = "refused"      // the person refused
	TimedOut      Ending = "timeout"      // nobody answered in time
	Unattended    Ending = "no-interface" // there was no front end to ask on
	Cancelled     Ending = "cancelled"    // the call ended first
)

// Verdict is how a request ended.
type Verdict struct {
	Ending Ending
	// Feedback is the person's text, when they refused.
	Feedback string
	// Remembered is the grant that was added, for [AllowedAlways].
	Remembered *Grant
	// Err is why the front end failed, or why a grant could not be saved. In
	// the second case the request is allowed once.
	Err error
}

// Allowed reports whether the call may go ahead.
func (v Verdict) Allowed() bool {
	return v.Ending == AllowedOnce || v.Ending == AllowedAlways || v.Ending == Granted
}
