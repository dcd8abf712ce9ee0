// Package runner takes each tool call down one path, into the jail:
//
//	decode → resolve paths → preToolUse hook → risk → approvals → audit the intent → jail → audit the outcome
//
// Every entrance goes through invoke, in path.go, which reads from top to bottom.
// The strictest verdict wins, and the verdict becomes the kernel's policy: a
// call that was rated as only reading gets a read-only workspace and no
// network, whatever it really does. Nothing runs outside the jail. When the
// jail cannot start, calls fail.
//
// A program makes one [Runner] for a workspace, gives a model [Runner.Tools],
// and passes the model's calls to [Runner.Call]. To be asked rather than have
// calls refused, it attaches a front end to the [approvals.Queue] in [Options].
// [Runner.Exec] runs a command of the user's own.
//
// The jail and the tool bodies are copies of the running executable, which take
// over before main does. A program needs no set-up for that, but the init
// functions of its other packages may run in those copies.
package runner
