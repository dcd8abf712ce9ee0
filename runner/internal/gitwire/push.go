package gitwire

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxUpdates is the most refs that one push may change.
	MaxUpdates   = 1000
	maxOptions   = 32
	maxShallow   = 10000
	maxNameBytes = 1024
)

// ID is an object's name: 40 or 64 digits of lower-case hex.
type ID string

func isID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// IsZero reports whether the id stands for no object.
func (id ID) IsZero() bool { return strings.Trim(string(id), "0") == "" }

// Short returns the id as people read it.
func (id ID) Short() string { return string(id[:10]) }

// Update asks a server to move a ref, if it is still at Old.
type Update struct {
	Old, New ID
	Ref      string
}

// Push is what a client sends to git-receive-pack ahead of its objects.
type Push struct {
	Updates []Update
	// Options are those of git push -o, which the server's hooks act on.
	Options      []string
	capabilities []string
}

// ReadPush reads up to the objects, and no further. A push with no updates has nothing after it.
func ReadPush(client io.Reader) (*Push, error) {
	push := &Push{}
	for shallow := 0; ; {
		line, err := readLine(client)
		line = strings.TrimSuffix(line, "\n")
		id, isShallow := strings.CutPrefix(line, "shallow ")
		switch {
		case errors.Is(err, errFlush):
			return push, push.readOptions(client)
		case err != nil:
			return nil, fmt.Errorf("read the refs to push: %w", err)
		case strings.HasPrefix(line, "push-cert"):
			return nil, errors.New("marex does not pass on a signed push: add --no-signed")
		case isShallow && isID(id) && len(push.Updates) == 0 && shallow < maxShallow:
			// These are left out. They would have the server cut off history that the check of a fast-forward has relied on.
			shallow++
		default:
			if err := push.add(line); err != nil {
				return nil, err
			}
		}
	}
}

func (p *Push) add(line string) error {
	if len(p.Updates) == 0 {
		var capabilities string
		line, capabilities, _ = strings.Cut(line, "\x00")
		p.capabilities = strings.Fields(capabilities)
		for _, capability := range p.capabilities {
			if !isKnownCapability(capability) {
				return fmt.Errorf("the push asks for %.80q, which marex does not know", capability)
			}
		}
	}
	idBytes := 40
	if p.has("object-format=sha256") {
		idBytes = 64
	}
	fields := strings.Split(line, " ")
	if len(fields) != 3 || len(fields[0]) != idBytes || len(fields[1]) != idBytes || !isID(fields[0]) || !isID(fields[1]) || !isRef(fields[2]) {
		return fmt.Errorf("%.200q is not an update of a ref", line)
	}
	update := Update{ID(fields[0]), ID(fields[1]), fields[2]}
	switch {
	case len(p.Updates) == MaxUpdates:
		return fmt.Errorf("one push may change at most %d refs: push them in parts", MaxUpdates)
	case slices.ContainsFunc(p.Updates, func(other Update) bool { return other.Ref == update.Ref }):
		return fmt.Errorf("the push names %s twice", update.Ref)
	}
	p.Updates = append(p.Updates, update)
	return nil
}

func (p *Push) has(capability string) bool { return slices.Contains(p.capabilities, capability) }

// isKnownCapability lists those that do not change what an update does.
func isKnownCapability(capability string) bool {
	if name, _, _ := strings.Cut(capability, "="); name == "agent" || name == "session-id" {
		return isText(capability)
	}
	return slices.Contains(strings.Fields(
		"report-status report-status-v2 side-band-64k quiet atomic ofs-delta delete-refs push-options object-format=sha1 object-format=sha256"), capability)
}

// isText reports whether a prompt can show all of the text as it is.
func isText(text string) bool {
	return len(text) <= maxNameBytes && utf8.ValidString(text) && !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) })
}

// isRef follows git check-ref-format, so that refs/heads/fix/../main cannot pass for a branch under fix/.
func isRef(name string) bool {
	return strings.HasPrefix(name, "refs/") && isText(name) && !strings.ContainsAny(name, ` ~^:?*[\`) && !strings.HasSuffix(name, ".") &&
		!slices.ContainsFunc([]string{"..", "//", "/.", "@{", ".lock/"}, func(bad string) bool { return strings.Contains(name+"/", bad) })
}

func (p *Push) readOptions(client io.Reader) error {
	for p.has("push-options") {
		line, err := readLine(client)
		switch line = strings.TrimSuffix(line, "\n"); {
		case errors.Is(err, errFlush):
			return nil
		case err != nil:
			return fmt.Errorf("read the push options: %w", err)
		case line == "" || !isText(line) || len(p.Options) == maxOptions:
			return fmt.Errorf("a push may have %d options, each one line of at most %d bytes", maxOptions, maxNameBytes)
		}
		p.Options = append(p.Options, line)
	}
	return nil
}

// Encode returns what the server is sent in place of the client's own bytes.
func (p *Push) Encode() string {
	var out strings.Builder
	for i, update := range p.Updates {
		line := fmt.Sprintf("%s %s %s", update.Old, update.New, update.Ref)
		if i == 0 {
			line += "\x00 " + strings.Join(p.capabilities, " ")
		}
		out.WriteString(packet(line))
	}
	out.WriteString(flushPacket)
	if p.has("push-options") {
		for _, option := range p.Options {
			out.WriteString(packet(option))
		}
		out.WriteString(flushPacket)
	}
	return out.String()
}

// Objects returns what may follow [Push.Encode]: the client's pack, or nothing if the updates need none.
func (p *Push) Objects(client io.Reader) (io.Reader, error) {
	if !slices.ContainsFunc(p.Updates, func(update Update) bool { return !update.New.IsZero() }) {
		return strings.NewReader(""), nil
	}
	// A server that read on as pkt-lines would stop at this signature, and never reach a second list of updates.
	const signature = "PACK"
	start := make([]byte, len(signature))
	if _, err := io.ReadFull(client, start); err != nil || string(start) != signature {
		return nil, errors.New("the push has no pack after its refs")
	}
	return io.MultiReader(strings.NewReader(signature), client), nil
}

// Rejection returns the report with which a server turns down every update.
func (p *Push) Rejection(reason string) string {
	var report strings.Builder
	send := func(content string) {
		if p.has("side-band-64k") {
			content = packet("\x01" + content)
		}
		report.WriteString(content)
	}
	send(packet("unpack ok\n"))
	for _, update := range p.Updates {
		send(packet("ng " + update.Ref + " " + reason + "\n"))
	}
	if send(flushPacket); p.has("side-band-64k") {
		report.WriteString(flushPacket)
	}
	return report.String()
}
