package servers

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"marex/internal/config"
)

func TestNamesAreLegalAndDistinct(t *testing.T) {
	legal := regexp.MustCompile(`^mcp__[A-Za-z0-9_-]{1,59}$`)
	names := rapid.OneOf(rapid.StringN(1, 80, -1), rapid.StringMatching(`[a_.]{1,5}`))
	pool := &Pool{ctx: t.Context()}
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string][2]string{}
		for range 20 {
			pair := [2]string{names.Draw(t, "server"), names.Draw(t, "tool")}
			s := newServer(pool, pair[0], config.Server{Command: "x"})
			adopted, err := s.adopt(&mcp.Tool{Name: pair[1]}, nil)
			other, taken := seen[adopted.Name]
			if err != nil || !legal.MatchString(adopted.Name) || taken && other != pair || strings.Count(s.spec.Name+"_", separator) != 1 {
				t.Fatalf("%q became %q, as did %q: %v", pair, adopted.Name, other, err)
			}
			seen[adopted.Name] = pair
		}
	})
}

var schemas = map[string]string{
	`null`: `{"properties":{},"type":"object"}`,
	`{"$schema":"x","properties":{"a":{"type":"array"},"b":{"type":"text","required":true,"$ref":"http://a.test/s"}},"required":["a"]}`: `{"properties":{"a":{"items":{},"type":"array"},"b":{}},"required":["a"],"type":"object"}`,
	`{"oneOf":[{"properties":{"a":{"enum":[1]}}},{"properties":{"b":{"$ref":"#/$defs/B"}}}],"$defs":{"B":{"minimum":0}}}`:               `{"$defs":{"B":{"minimum":0}},"properties":{"a":{"enum":[1]},"b":{"$ref":"#/$defs/B"}},"type":"object"}`,
	`{"type":"string"}`: "", `[1]`: "", `{"type":{}}`: "", `{"properties":{"a b":{}}}`: "",
}

func portable(text string) (json.RawMessage, error) {
	var given any
	if err := json.Unmarshal([]byte(text), &given); err != nil {
		return nil, err
	}
	return portableSchema(given)
}

func TestSchemas(t *testing.T) {
	for given, want := range schemas {
		if got, err := portable(given); string(got) != want {
			t.Errorf("%s became %s, %v", given, got, err)
		}
	}
}

func FuzzSchema(f *testing.F) {
	for given := range schemas {
		f.Add(given)
	}
	f.Fuzz(func(t *testing.T, given string) {
		var schema jsonschema.Schema
		if got, err := portable(given); err == nil && (json.Unmarshal(got, &schema) != nil || schema.Type != "object") {
			t.Errorf("%s became %s", given, got)
		}
	})
}

func FuzzOnlyMessagesPass(f *testing.F) {
	f.Add("hello\r\n\ufeff{\"jsonrpc\":\"2.0\",\"method\":\"ping\"}\r\n\n{\"id\":")
	f.Fuzz(func(t *testing.T, output string) {
		passed, _ := io.ReadAll(newMeter().messages(strings.NewReader(output)))
		for line := range bytes.Lines(passed) {
			if _, err := jsonrpc.DecodeMessage(line); err != nil {
				t.Errorf("%q passed", line)
			}
		}
	})
}
