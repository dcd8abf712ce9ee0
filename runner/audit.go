package runner

import (
	"encoding/json"
	"time"

	"marex/approvals"
	"marex/jail"
	"marex/jail/journal"
	"marex/risk"
	"marex/runner/internal/notes"
)

// Auditor keeps the record of calls. Every call, refused or not, gives one
// [Intent] and later one [Outcome] with the same ID. Keys are already
// redacted. Both methods may be called concurrently.
type Auditor interface {
	// Intent is called before the call runs. If it fails, the call does not run.
	Intent(Intent) error
	// Outcome is called when the call has ended; for a background job, when the job has.
	Outcome(Outcome) error
}

// Intent records what a call asked for and what was decided.
type Intent struct {
	// ID is made by the runner and is unique. CallID is the caller's own.
	ID           string `json:"id"`
	CallID       string `json:"callId,omitempty"`
	Conversation string `json:"conversation,omitempty"`
	Turn         string `json:"turn,omitempty"`
	Origin       Origin `json:"origin"`
	Tool         string `json:"tool"`
	// Args is always valid JSON: arguments that were not are given as one string.
	Args json.RawMessage `json:"args"`
	// Permission is the permission level that was in force.
	Permission risk.PermissionLevel `json:"permission,omitempty"`
	// Level and Reasons are unset for a call that could not be decoded.
	Level   risk.Level    `json:"level,omitzero"`
	Reasons []risk.Reason `json:"reasons,omitempty"`
	// Decision is final, so it is allow or block. Prompts are in Approvals.
	Decision  risk.Decision `json:"decision"`
	DecidedBy Decider       `json:"decidedBy"`
	Approvals []Approval    `json:"approvals,omitempty"`
	// Refusal is what the caller was told about a blocked call.
	Refusal string `json:"refusal,omitempty"`
	// Mode and Policy are what the kernel enforces. They are unset for a blocked call.
	Mode   Mode    `json:"mode,omitempty"`
	Policy *Policy `json:"policy,omitempty"`
}

// Decider names who or what had the last word on a call.
type Decider string

// The deciders.
const (
	ByLevel         Decider = "level"         // the permission level, given the call's rating
	ByHook          Decider = "hook"          // the preToolUse hook
	ByUser          Decider = "user"          // a person, at a prompt or on the command line
	ByGrant         Decider = "grant"         // an earlier answer, or the configuration
	ByTimeout       Decider = "timeout"       // a prompt that nobody answered
	ByNoInterface   Decider = "no-interface"  // a prompt with nowhere to show it
	ByCancel        Decider = "cancelled"     // the caller gave up
	ByAdministrator Decider = "administrator" // the administrator's bounds
	ByRule          Decider = "rule"          // a fixed rule, such as the one on .marex/
	ByError         Decider = "error"         // bad arguments, or a jail that cannot start
)

// Approval records one request and how it ended.
type Approval struct {
	Kind approvals.Kind `json:"kind"`
	// Subject is the tool, the real path or the host.
	Subject  string           `json:"subject"`
	Write    bool             `json:"write,omitempty"`
	Ending   approvals.Ending `json:"ending"`
	Feedback string           `json:"feedback,omitempty"`
	// Remembered is the grant that the answer added.
	Remembered *approvals.Grant `json:"remembered,omitempty"`
}

// Policy is what the kernel allows a call beyond reading the workspace.
type Policy struct {
	// NoWorkspace is set for a server that cannot read it either.
	NoWorkspace    bool     `json:"noWorkspace,omitempty"`
	WriteWorkspace bool     `json:"writeWorkspace"`
	Read           []string `json:"read,omitempty"`
	Write          []string `json:"write,omitempty"`
	RevealRead     []string `json:"revealRead,omitempty"`
	RevealWrite    []string `json:"revealWrite,omitempty"`
	HostPorts      []uint16 `json:"hostPorts,omitempty"`
	Env            []string `json:"env,omitempty"`
	// Egress reports whether the call could use the proxy.
	Egress bool `json:"egress"`
}

// Outcome records how a call ended.
type Outcome struct {
	ID    string `json:"id"`
	Tool  string `json:"tool"`
	State State  `json:"state"`
	// Exit is a command's exit status.
	Exit int `json:"exit,omitempty"`
	// Error says why a tool failed.
	Error string `json:"error,omitempty"`
	// Duration is the time from the intent to the end.
	Duration time.Duration `json:"durationNs"`
	// Approvals lists the requests that the call raised while it ran.
	Approvals []Approval `json:"approvals,omitempty"`
	Hosts     []Contact  `json:"hosts,omitempty"`
	Denials   []Denial   `json:"denials,omitempty"`
	// MoreDenials counts the denials that the list had no room for.
	MoreDenials int             `json:"moreDenials,omitempty"`
	Changes     Changes         `json:"changes,omitzero"`
	Credentials []CredentialUse `json:"credentials,omitempty"`
	Pushes      []Push          `json:"pushes,omitempty"`
}

// CredentialUse records the requests for one method and path that carried a credential. It never holds the secret.
type CredentialUse struct {
	// Name is the credential's, as the configuration has it.
	Name   string `json:"name"`
	Host   string `json:"host"`
	Method string `json:"method,omitempty"`
	// Path has no query.
	Path  string `json:"path,omitempty"`
	Count int    `json:"count"`
}

// Push records a ref that a call changed on a remote.
type Push struct {
	Remote string `json:"remote"`
	Ref    string `json:"ref"`
	// Old and New are object ids. Old is empty for a ref that was created, and New for one that was deleted.
	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`
	// Forced marks an update that was not a fast-forward.
	Forced  bool `json:"forced,omitempty"`
	Deleted bool `json:"deleted,omitempty"`
}

// Contact records a host that a call asked the proxy for.
type Contact struct {
	// Host is "host:port".
	Host    string `json:"host"`
	Allowed bool   `json:"allowed"`
}

// Denial is one thing that the kernel or the supervisor refused.
type Denial struct {
	Rule   Rule   `json:"rule"`
	Target string `json:"target"`
	Write  bool   `json:"write,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// IsProbe reports whether ordinary programs try this unasked, and carry on without it. A path that may hold a secret is never one.
func (d Denial) IsProbe(workspace string) bool {
	return notes.IsProbe(jail.Denial{Rule: d.Rule, Target: d.Target, Write: d.Write}, workspace)
}

// Changes counts the files that a call changed.
type Changes struct {
	Created  int `json:"created,omitempty"`
	Modified int `json:"modified,omitempty"`
	Deleted  int `json:"deleted,omitempty"`
	// Paths holds the first of the changed paths.
	Paths []string `json:"paths,omitempty"`
	// Kinds says what happened to each of Paths.
	Kinds []ChangeKind `json:"kinds,omitempty"`
}

// ChangeKind is "created", "modified" or "deleted".
type ChangeKind = journal.ChangeKind
