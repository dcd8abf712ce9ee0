package audit

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"marex/approvals"
	"marex/internal/records/store"
	"marex/risk"
	"marex/runner"
)

const (
	metricsName = "metrics.json"

	// A model can invent tool names. These bounds keep the file within the 4,096
	// bytes that are written in one piece.
	maxTools    = 20
	maxToolName = 32
)

// OtherTools is the row of the metrics for calls of tools that do not exist.
const OtherTools = "(other)"

// ToolMetrics counts the calls of one tool in one workspace.
type ToolMetrics struct {
	Tool  string `json:"tool"`
	Calls int64  `json:"calls"`
	// Prompts counts questions put to a person, and Refusals calls that were not allowed to run.
	Prompts  int64 `json:"prompts"`
	Refusals int64 `json:"refusals"`
	// Denials counts the paths, hosts and the like that the jail refused to calls that ran,
	// less routine probes and those of marex's own calls.
	Denials int64         `json:"denials"`
	Time    time.Duration `json:"timeNs"`
}

// metrics is metrics.json. It is updated with each record, under the log's lock.
type metrics struct {
	Version int           `json:"v"`
	Tools   []ToolMetrics `json:"tools"`
	size    int
}

// Metrics returns the counts for each tool, the most called first.
func Metrics(s *store.Store) ([]ToolMetrics, error) {
	snap, err := takeSnapshot(s)
	if err != nil {
		return nil, err
	}
	defer snap.close()
	m, _ := decodeMetrics(snap.metrics)
	slices.SortStableFunc(m.Tools, func(a, b ToolMetrics) int { return cmp.Compare(b.Calls, a.Calls) })
	return m.Tools, nil
}

// decodeMetrics gives no counts, and false, for a file that is empty or damaged.
func decodeMetrics(text []byte) (metrics, bool) {
	var m metrics
	if json.Unmarshal(text, &m) != nil || m.Version != version || m.Tools == nil {
		return metrics{Version: version, Tools: []ToolMetrics{}}, false
	}
	return m, true
}

// reopenMetrics reads the file for updating, and empties it if it is damaged.
func reopenMetrics(file *os.File) (metrics, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxSmallFile))
	if err != nil {
		return metrics{}, err
	}
	m, ok := decodeMetrics(text)
	if !ok {
		return m, file.Truncate(0)
	}
	m.size = len(text)
	return m, nil
}

func (m *metrics) save(file *os.File) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	// Counts only grow, so the text is shorter than the file only if someone has reformatted that.
	text = append(append(text, strings.Repeat(" ", max(m.size-len(text)-1, 0))...), '\n')
	m.size = len(text)
	return store.Overwrite(file, text)
}

func (m *metrics) countIntent(in *runner.Intent) {
	tool := m.tool(in.Tool, exists(in))
	tool.Calls++
	tool.Prompts += prompts(in.Approvals)
	if in.Decision != risk.Allow {
		tool.Refusals++
	}
}

func (m *metrics) countOutcome(call *Entry) {
	tool := m.tool(call.Outcome.Tool, false)
	tool.Prompts += prompts(call.Outcome.Approvals)
	tool.Time += call.Outcome.Duration
	switch {
	case !call.Refused():
		tool.Denials += int64(call.denialCount())
	case call.Decision == risk.Allow: // Any other refusal was counted with its intent.
		tool.Refusals++
	}
}

// exists tells a real tool from a name that a model invented. A call of either may be unrated, for bad arguments.
func exists(in *runner.Intent) bool {
	return in.Level != 0 || in.Tool == "Bash" || risk.Tool(in.Tool).Level < risk.High
}

// tool returns the row for the name. Only a tool that exists gets a new row of its own.
func (m *metrics) tool(name string, exists bool) *ToolMetrics {
	if i := slices.IndexFunc(m.Tools, func(t ToolMetrics) bool { return t.Tool == name }); i >= 0 {
		return &m.Tools[i]
	}
	if name != OtherTools && (!exists || len(name) > maxToolName || len(m.Tools) >= maxTools) {
		return m.tool(OtherTools, false)
	}
	m.Tools = append(m.Tools, ToolMetrics{Tool: name})
	return &m.Tools[len(m.Tools)-1]
}

// prompts counts the requests that were put to a person.
func prompts(requests []runner.Approval) (n int64) {
	for _, request := range requests {
		if request.Ending != approvals.Granted && request.Ending != approvals.Unattended {
			n++
		}
	}
	return n
}
