package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"marex/runner/internal/tools"
)

// MaxArgsBytes is the size of the largest arguments that are decoded.
const MaxArgsBytes = 32 << 20

// decode turns a call into an action, or into an error that tells the model how to fix the call.
func (r *Runner) decode(call Call) (*action, error) {
	switch call.Name {
	case toolBash:
		return decodeWith(call, r.decodeBash)
	case toolJob:
		return decodeWith(call, r.decodeJob)
	case toolRead:
		return decodeWith(call, func(a tools.ReadArgs) (*action, error) { return r.fileAction(toolRead, a, a.FilePath) })
	case toolListDir:
		return decodeWith(call, func(a tools.ListDirArgs) (*action, error) { return r.fileAction(toolListDir, a, a.Path) })
	case toolGrep:
		return decodeWith(call, func(a tools.GrepArgs) (*action, error) { return r.fileAction(toolGrep, a, a.Path) })
	case toolGlob:
		return decodeWith(call, r.decodeGlob)
	case toolWrite:
		return decodeWith(call, func(a tools.WriteArgs) (*action, error) {
			return r.changeAction(toolWrite, a, a.FilePath, func() (string, string) { return "", *a.Content })
		})
	case toolEdit:
		return decodeWith(call, func(a tools.EditArgs) (*action, error) {
			return r.changeAction(toolEdit, a, a.FilePath, func() (string, string) { return a.OldString + "\n", *a.NewString + "\n" })
		})
	case toolWebFetch:
		return decodeWith(call, func(a tools.WebFetchArgs) (*action, error) { return r.webAction(toolWebFetch, a, a.URL) })
	case toolWebSearch:
		if r.options.SearchURL != "" {
			return decodeWith(call, r.decodeSearch)
		}
	}
	var names []string
	for _, spec := range r.Tools() {
		names = append(names, spec.Name)
	}
	return nil, fmt.Errorf("there is no tool %q; the tools are %s", call.Name, strings.Join(names, ", "))
}

// decodeWith ignores arguments that it does not know, since models add ones that other agents have.
func decodeWith[Args any](call Call, build func(Args) (*action, error)) (*action, error) {
	if len(call.Args) > MaxArgsBytes {
		return nil, fmt.Errorf("%s: the arguments are larger than %d MiB", call.Name, MaxArgsBytes>>20)
	}
	var args Args
	if len(bytes.TrimSpace(call.Args)) > 0 {
		if err := json.Unmarshal(call.Args, &args); err != nil {
			return nil, fmt.Errorf("%s: %s; fix the call and send it again", call.Name, jsonProblem(err))
		}
	}
	act, err := build(args)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", call.Name, err)
	}
	return act, nil
}

func jsonProblem(err error) string {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return fmt.Sprintf("the arguments are not valid JSON (%v)", err)
	}
	if mismatch.Field == "" {
		return "the arguments must be a JSON object"
	}
	want := "a whole number"
	switch mismatch.Type.Kind() {
	case reflect.String:
		want = "a string"
	case reflect.Bool:
		want = "true or false"
	case reflect.Float64:
		want = "a number"
	case reflect.Slice:
		want = "an array of strings"
	}
	return fmt.Sprintf("%s must be %s, not %s", mismatch.Field, want, mismatch.Value)
}
