package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"marex/internal/records/usage"
)

// field moves one value between a struct, JSON and the form in which people type it.
// Errors read on from the setting's name, as in "must be a string".
type field struct {
	decode func(json.RawMessage) error
	encode func(typed string) json.RawMessage
	show   func() string
}

// text is a string, without any space around it. null counts as "".
func text(target *string, check func(string) error) field {
	return field{
		decode: func(value json.RawMessage) error {
			var s string
			if json.Unmarshal(value, &s) != nil {
				return errors.New("must be a string")
			}
			*target = strings.TrimSpace(s)
			return check(*target)
		},
		encode: marshal[string],
		show:   func() string { return *target },
	}
}

// choice is one of some fixed values, in any letter case. "" may be among them.
func choice(target *string, choices ...string) field {
	f := text(target, func(value string) error {
		if *target = strings.ToLower(value); slices.Contains(choices, *target) {
			return nil
		}
		named := slices.DeleteFunc(slices.Clone(choices), func(c string) bool { return c == "" })
		last := len(named) - 1
		return fmt.Errorf("must be %s or %s, not %q", strings.Join(named[:last], ", "), named[last], value)
	})
	f.encode = func(typed string) json.RawMessage {
		if lower := strings.ToLower(typed); slices.Contains(choices, lower) {
			typed = lower
		}
		return marshal(typed)
	}
	return f
}

// list is an array of strings. It is typed with commas between them, or as JSON.
func list(target *[]string, check func(string) error) field {
	return field{
		decode: func(value json.RawMessage) error {
			var entries []string
			if json.Unmarshal(value, &entries) != nil {
				return errors.New(`must be a list of strings, such as ["a", "b"]`)
			}
			for i, entry := range entries {
				entries[i] = strings.TrimSpace(entry)
				if err := check(entries[i]); err != nil {
					return err
				}
			}
			*target = entries
			return nil
		},
		encode: func(typed string) json.RawMessage {
			if strings.HasPrefix(typed, "[") {
				return json.RawMessage(typed)
			}
			entries := []string{}
			for entry := range strings.SplitSeq(typed, ",") {
				if entry = strings.TrimSpace(entry); entry != "" {
					entries = append(entries, entry)
				}
			}
			return marshal(entries)
		},
		show: func() string {
			if strings.ContainsAny(strings.Join(*target, ""), ",[") {
				return string(marshal(*target))
			}
			return strings.Join(*target, ", ")
		},
	}
}

// number lies above zero and at most at most.
func number[N int | float64](target *N, most N) field {
	format := func(n N) string { return strconv.FormatFloat(float64(n), 'f', -1, 64) }
	return field{
		decode: func(value json.RawMessage) error {
			var n float64
			if json.Unmarshal(value, &n) == nil && n > 0 && n <= float64(most) && float64(N(n)) == n {
				*target = N(n)
				return nil
			}
			if whole := N(1)/2 == 0; whole {
				return fmt.Errorf("must be a whole number from 1 to %s, without quotes", format(most))
			}
			return fmt.Errorf("must be a number above 0 and at most %s, without quotes", format(most))
		},
		encode: verbatim,
		show: func() string {
			if *target == 0 {
				return ""
			}
			return format(*target)
		},
	}
}

func prices(target *map[string]usage.Price) field {
	return field{
		decode: func(value json.RawMessage) error {
			var byModel map[string]usage.Price
			decoder := json.NewDecoder(bytes.NewReader(value))
			decoder.DisallowUnknownFields()
			if !json.Valid(value) || decoder.Decode(&byModel) != nil {
				return errors.New(`must look like {"MODEL": {"input": 3, "output": 15, "cached": 0.3, "cacheWrite": 3.75}}`)
			}
			for model, price := range byModel {
				for _, amount := range []*float64{&price.Input, &price.Output, price.Cached, price.CacheWrite} {
					if amount != nil && *amount < 0 {
						return fmt.Errorf("has a negative price for %q", model)
					}
				}
			}
			*target = byModel
			return nil
		},
		encode: verbatim,
		show: func() string {
			if len(*target) == 0 {
				return ""
			}
			return string(marshal(*target))
		},
	}
}

func verbatim(typed string) json.RawMessage { return json.RawMessage(typed) }

// marshal leaves <, > and & as they are, since people read the result.
func marshal[T string | Server | []string | map[string]usage.Price](value T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // These types cannot fail, and prices come from JSON.
	return bytes.TrimSpace(out.Bytes())
}
