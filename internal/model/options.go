package model

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	// defaultMaxOutput leaves room for thinking, which counts against it.
	defaultMaxOutput = 64_000
	// minMaxOutput is the least number in a refusal that is taken for a cap.
	minMaxOutput = 256
)

// thinking is the way in which the messages API is asked to think. Each is tried when the one before is refused.
type thinking int

const (
	thinkingAdaptive thinking = iota
	thinkingBudget
	thinkingUnsaid
	thinkingDisabled
)

// options says how requests are written. It starts from the configuration, and changes with what the endpoint refuses.
type options struct {
	api           dialect
	model, effort string
	maxOutput     int
	thinking      thinking
	// claude is set for that model behind any API. It caches only what is marked, and checks what came before its thinking.
	claude bool

	noCacheMarks, noImages, noStreamOptions, noSummary, noEncryptedReasoning bool
	// newTokenField sends max_completion_tokens in place of max_tokens.
	newTokenField bool
	// nullContent sends null as the content of a reply that has only calls. Some endpoints refuse that, and others "".
	nullContent bool
	// shortIDs rewrites every call's id.
	shortIDs bool
	// alwaysReasoning gives every assistant message a reasoning_content.
	alwaysReasoning bool
	// refusedReasoning holds the [Message.Prefix] of each reply whose reasoning the endpoint would not take back.
	refusedReasoning []string
}

func newOptions(config Config, api dialect) options {
	o := options{api: api, model: config.Model, effort: config.Effort, maxOutput: config.MaxOutput, thinking: thinkingUnsaid}
	o.claude = mentions(o.model, "claude", "anthropic", "sonnet", "opus", "haiku")
	o.alwaysReasoning = strings.HasPrefix(o.model, "deepseek-") && strings.Contains(config.BaseURL, "api.deepseek.com")
	if api != (messagesAPI{}) {
		return o
	}
	o.maxOutput = cmp.Or(o.maxOutput, defaultMaxOutput)
	switch {
	case o.effort == "none":
		o.thinking, o.effort = thinkingDisabled, ""
	case o.effort != "" || o.claude:
		o.thinking = thinkingAdaptive
	}
	if o.effort == "minimal" { // The messages API starts at low.
		o.effort = "low"
	}
	return o
}

// adapt changes the options so as to avoid a refusal, and reports whether it could. It returns a notice
// if the user loses something by that. Each change can be made only a few times, so retrying ends.
func (o *options) adapt(refusal *Error, request Request) (notice string, ok bool) {
	says := func(phrases ...string) bool { return mentions(refusal.Message, phrases...) }
	switch refusal.Status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
	case http.StatusForbidden, http.StatusNotFound, http.StatusInternalServerError: // Some servers answer so to these two.
		if refusal.ContextFull || !says("responses", "image input", "multimodal") {
			return "", false
		}
	default:
		return "", false
	}
	if limit := o.lowerCap(refusal); limit > 0 {
		o.maxOutput = limit
		if refusal.ContextFull {
			return "", true
		}
		return fmt.Sprintf("%s writes at most %d tokens in a reply, so marex asks for that many.", o.model, limit), true
	}
	switch {
	case refusal.ContextFull:
		return "", false
	case o.api == chatAPI{} && says("v1/responses", "/responses", "responses api", "responses endpoint"):
		o.api = responsesAPI{}
	case !o.noImages && says("image", "multimodal", "multi-modal", "vision") && slices.ContainsFunc(request.Messages, func(m Message) bool { return m.Has(PartImage) }):
		o.noImages = true
		return "The endpoint refuses images, so the model gets a line of text in place of each: " + refusal.Message, true
	case o.api == responsesAPI{} && !o.noEncryptedReasoning && says("encrypted") && says("not supported", "unsupported"):
		o.noEncryptedReasoning = true
	case says("signature", "thinking` block", "thinking block", "redacted_thinking", "encrypted", "reasoning item", "type 'reasoning'", "'rs_") && o.refuseReasoning(request):
	case o.api == responsesAPI{} && o.effort != "" && !o.noSummary && says("summar"):
		o.noSummary = true
	case o.effort != "" && says("effort", "output_config", "reasoning.", "'reasoning'"), o.effort != "" && o.api == chatAPI{} && says("support thinking"):
		o.effort = ""
		return "The endpoint refuses that effort, so the model uses its own: " + refusal.Message, true
	case o.api == messagesAPI{} && says("thinking"):
		return o.adaptThinking(refusal, request)
	default:
		return "", o.api == chatAPI{} && o.adaptChat(says) || turnOn(&o.noCacheMarks, says("cache_control")) || turnOn(&o.shortIDs, says("call id", "call_id", "tool_use_id", "tool_calls[", "tool_use.id"))
	}
	return "", true
}

func (o *options) adaptChat(says func(...string) bool) bool {
	return turnOn(&o.noStreamOptions, says("stream_options")) ||
		turnOn(&o.newTokenField, o.maxOutput > 0 && says("max_completion_tokens")) ||
		turnOn(&o.alwaysReasoning, says("reasoning_content")) ||
		turnOn(&o.nullContent, says("content") && says("empty", "at least 1 character"))
}

func (o *options) adaptThinking(refusal *Error, request Request) (notice string, ok bool) {
	switch {
	// A refusal that points into the messages is about a block that was sent back, and not about the setting.
	case mentions(refusal.Message, "messages.", "block") && o.refuseReasoning(request):
	case o.thinking == thinkingAdaptive:
		o.thinking = thinkingBudget
	case o.thinking != thinkingUnsaid:
		o.thinking = thinkingUnsaid
		return "The endpoint refuses the setting for thinking, so the model uses its own: " + refusal.Message, true
	default:
		return "", false
	}
	return "", true
}

// turnOn sets a flag if it should be set, and reports whether that changed it.
func turnOn(flag *bool, should bool) bool {
	changed := should && !*flag
	*flag = *flag || should
	return changed
}

// refuseReasoning keeps all the reasoning in a request from being sent again, and reports whether there was any.
func (o *options) refuseReasoning(request Request) bool {
	known := len(o.refusedReasoning)
	o.refusedReasoning = slices.Clip(o.refusedReasoning) // Other requests hold copies of the options.
	for _, message := range request.Messages {
		if message.Has(PartReasoning) && !slices.Contains(o.refusedReasoning, message.Prefix) {
			o.refusedReasoning = append(o.refusedReasoning, message.Prefix)
		}
	}
	return len(o.refusedReasoning) > known
}

// lowerCap returns the cap on output to try after a refusal of the present one, or 0.
func (o *options) lowerCap(refusal *Error) int {
	numbers := numbersIn(strings.ReplaceAll(refusal.Message, o.model, ""))
	if refusal.ContextFull {
		// The prompt may fit by itself, and overflow only together with a generous cap.
		if o.maxOutput > defaultMaxOutput/8 && slices.Contains(numbers, o.maxOutput) {
			return o.maxOutput / 4
		}
		return 0
	}
	limit := 0
	if saysOutputCap(refusal.Message) {
		for _, n := range numbers {
			if n >= minMaxOutput && n < o.maxOutput {
				limit = max(limit, n)
			}
		}
	}
	if limit > 0 && mentions(refusal.Message, strconv.Itoa(limit)+" (exclusive)") {
		limit--
	}
	return limit
}

// numbersIn returns the whole numbers in a text, which may have commas between their thousands.
func numbersIn(text string) []int {
	var numbers []int
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != ',' && (r < '0' || r > '9') }) {
		if n, err := strconv.Atoi(strings.ReplaceAll(word, ",", "")); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}
