package wire

import (
	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/tag"
	"marex/jail/journal"
)

// Message is one of the pointer types of this file.
type Message interface {
	code(*codec)
}

// Setup is the first request, and is answered by [Ready] or [Failed]. It may
// carry a lock for the warden to hold until it has cleaned up.
type Setup struct {
	Namespaces bool
	Layout     guard.Layout
	// Links lists, in pairs, symbolic links that lead to zones and their targets.
	Links []string
	// Temp is the private temp folder, which the warden removes when it ends.
	// Settings is read-only to commands, and Empty is a folder in it that
	// stays empty. SharedMemory is a place to mount the jail's /dev/shm.
	Temp, Settings, Empty, SharedMemory, Journal, Marks string
	// Scratch, if set, is removed too.
	Scratch string
	Tag     tag.Tag
	// Awaited says that the owner, on closing the jail, waits for the warden to exit.
	Awaited bool
}

// Ready says that commands can run.
type Ready struct {
	Unsupervised string
}

// Start carries the three streams, and a terminal if there is one. It is
// answered by [Done] or [Failed], and after Done by [Exited].
type Start struct {
	Args, Env []string
	Dir       string
	Self      bool
	Grants    guard.Grants
	HostPorts []uint16
	Proxy     bool
}

// Signal asks for a signal to a command's process group, or with SIGKILL for the end of all of it.
type Signal struct {
	Signal unix.Signal
}

// Turn starts a turn of the journal.
type Turn struct {
	Name  string
	Quota int64
}

// Terminal asks for a pseudo-terminal, whose two ends come with [Done].
type Terminal struct{}

// Dial asks for a connection to a port of the jail's loopback, which comes with [Done].
type Dial struct {
	Port uint16
}

// Done answers a request that worked.
type Done struct{}

// Failed answers a request that did not.
type Failed struct {
	Text string
	// Exec is why the program would not run, if that was the failure.
	Exec int
}

// Exited says that a command and all that it started have ended.
type Exited struct {
	Status  uint32
	Denials []guard.Denial
	Changes journal.Summary
	Error   string
}

// Connected carries the far end of a command's connection to a port of the host, or with port 0 to the proxy.
type Connected struct {
	Port uint16
}

// Irreversible asks whether a change that the journal cannot keep goes ahead.
type Irreversible struct {
	Path, Cause string
}

// Answer answers [Irreversible].
type Answer struct {
	Yes bool
}

// kinds makes an empty message for each kind, which is its place in the list.
var kinds = [...]func() Message{
	empty[Setup], empty[Ready], empty[Start], empty[Signal], empty[Turn], empty[Terminal], empty[Dial],
	empty[Done], empty[Failed], empty[Exited], empty[Connected], empty[Irreversible], empty[Answer],
}

func empty[T any, P interface {
	*T
	Message
}]() Message {
	return P(new(T))
}

func (m *Setup) code(c *codec) {
	flag(c, &m.Namespaces)
	text(c, &m.Layout.Workspace)
	list(c, &m.Layout.Zones, func(c *codec, zone *guard.Zone) {
		text(c, &zone.Path)
		number(c, &zone.Kind)
		flag(c, &zone.Write)
	})
	texts(c, &m.Layout.GitDirs, &m.Layout.GitExtras, &m.Layout.Hide, &m.Layout.Secrets, &m.Links)
	text(c, &m.Temp)
	text(c, &m.Settings)
	text(c, &m.Empty)
	text(c, &m.SharedMemory)
	text(c, &m.Journal)
	text(c, &m.Marks)
	text(c, &m.Scratch)
	number(c, &m.Tag)
	flag(c, &m.Awaited)
}

func (m *Start) code(c *codec) {
	texts(c, &m.Args, &m.Env, &m.Grants.Read, &m.Grants.Write, &m.Grants.RevealRead, &m.Grants.RevealWrite)
	text(c, &m.Dir)
	text(c, &m.Grants.Journal)
	flag(c, &m.Self)
	flag(c, &m.Grants.WriteWorkspace)
	flag(c, &m.Proxy)
	list(c, &m.HostPorts, number)
}

func (m *Exited) code(c *codec) {
	number(c, &m.Status)
	list(c, &m.Denials, func(c *codec, denial *guard.Denial) {
		text(c, &denial.Rule)
		text(c, &denial.Target)
		text(c, &denial.Detail)
		flag(c, &denial.Write)
	})
	number(c, &m.Changes.Created)
	number(c, &m.Changes.Modified)
	number(c, &m.Changes.Deleted)
	texts(c, &m.Changes.Paths)
	text(c, &m.Error)
}

func (m *Ready) code(c *codec)        { text(c, &m.Unsupervised) }
func (m *Signal) code(c *codec)       { number(c, &m.Signal) }
func (m *Turn) code(c *codec)         { text(c, &m.Name); number(c, &m.Quota) }
func (*Terminal) code(*codec)         {}
func (m *Dial) code(c *codec)         { number(c, &m.Port) }
func (*Done) code(*codec)             {}
func (m *Failed) code(c *codec)       { text(c, &m.Text); number(c, &m.Exec) }
func (m *Connected) code(c *codec)    { number(c, &m.Port) }
func (m *Irreversible) code(c *codec) { text(c, &m.Path); text(c, &m.Cause) }
func (m *Answer) code(c *codec)       { flag(c, &m.Yes) }
