package risk

const (
	// MaxCommandBytes is the length of the longest command that is analysed.
	MaxCommandBytes = 1 << 20
	// MaxDepth is how deep a command's constructs may nest.
	MaxDepth = 100
)

// Command rates a Bash command.
func Command(string) Assessment { return only(Medium, "runs a command") }
