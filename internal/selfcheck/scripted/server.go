package scripted

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Server is a running endpoint.
type Server struct {
	// URL is the baseUrl to configure, for any provider.
	URL string

	http *http.Server

	mu       sync.Mutex
	steps    []Step
	requests []Request
	faults   []error
	calls    int
	models   []Args
	// signed maps each signature to the conversation that it was given after.
	signed map[string]string
	// paused is set while the last reply is one that may be sent back to be continued.
	paused bool
}

// Start listens on loopback and answers each request with the next step.
func Start(steps ...Step) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the scripted endpoint: %w", err)
	}
	s := &Server{URL: "http://" + listener.Addr().String() + "/v1", steps: slices.Clone(steps), signed: map[string]string{}}
	routes := http.NewServeMux()
	routes.HandleFunc("/", s.answer)
	routes.HandleFunc("GET /v1/models", s.list)
	s.http = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.http.Serve(listener) }() // It ends with Close.
	return s, nil
}

// T is the part of testing.TB that [Serve] needs.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
}

// Serve is [Start] for a test. The test fails if a request is invalid or comes after the script's end.
func Serve(t T, steps ...Step) *Server {
	t.Helper()
	s, err := Start(steps...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("scripted endpoint: %v", err)
		}
	})
	return s
}

// Add appends steps to the script.
func (s *Server) Add(steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = append(s.steps, steps...)
}

// Offer adds a model to the list at /models. Asking for that list takes no step.
func (s *Server) Offer(model string, contextTokens int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.models = append(s.models, Args{"id": model, "context_length": contextTokens})
}

func (s *Server) list(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream{w}.send(string(encode(Args{"data": s.models})))
}

// Requests returns the requests for replies so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the latest request, or the zero Request before the first.
func (s *Server) Last() Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.requests) == 0 {
		return Request{}
	}
	return s.requests[len(s.requests)-1]
}

// Close stops the server, and returns the reasons for which it refused requests.
func (s *Server) Close() error {
	err := s.http.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(err, errors.Join(s.faults...))
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The client has gone.
	}
	request := Request{Path: r.URL.Path, Header: r.Header, Body: string(body)}
	step, err := s.next(&request)
	if err != nil {
		step = Step{Status: http.StatusBadRequest, Body: string(encode(Args{"error": Args{"message": err.Error()}}))}
	}
	if step.Before != nil {
		step.Before(request)
	}
	if step.Status == 0 {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	maps.Copy(w.Header(), step.Header)
	w.WriteHeader(cmp.Or(step.Status, http.StatusOK))
	out := stream{w}
	switch {
	case step.Body != "" || step.Status != 0:
		out.send(step.Body)
	case request.isResponses():
		out.responses(step)
	case request.isAnthropic():
		out.anthropic(step)
	default:
		out.openAI(step)
	}
	if step.Hang {
		<-r.Context().Done()
	}
}

func (s *Server) check(request *Request) error {
	messages := request.Messages
	for i, m := range messages {
		for _, signature := range m.Signatures {
			if before, ok := s.signed[signature]; !ok || request.isAnthropic() && before != request.before(i) {
				return fmt.Errorf("messages.%d: invalid `signature` in `thinking` block", i)
			}
		}
	}
	if n := len(messages); s.paused && n > 0 && messages[n-1].Role == "assistant" {
		messages = messages[:n-1]
	}
	return Check(messages)
}

// next checks and records a request, and takes its step from the script.
func (s *Server) next(request *Request) (Step, error) {
	err := request.parse()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, *request)
	if err == nil {
		err = s.check(request)
	}
	if err == nil && len(s.steps) == 0 {
		err = errors.New("the script has ended")
	}
	if err != nil {
		s.faults = append(s.faults, fmt.Errorf("request %d: %w", len(s.requests), err))
		return Step{}, err
	}
	step := s.steps[0]
	s.steps = s.steps[1:]
	step.Input, step.Output = cmp.Or(step.Input, 100), cmp.Or(step.Output, 10)
	step.Calls = slices.Clone(step.Calls)
	if s.paused = step.Finish == "pause_turn"; step.Thought != "" {
		step.signature = fmt.Sprintf("signed-%d", len(s.requests))
		s.signed[step.signature] = request.before(len(request.Messages))
	}
	for i := range step.Calls {
		s.calls++
		step.Calls[i].ID = cmp.Or(step.Calls[i].ID, fmt.Sprintf("call_%d", s.calls))
	}
	return step, nil
}
