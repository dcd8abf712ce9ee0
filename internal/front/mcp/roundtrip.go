package mcp

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"marex/approvals"
	"marex/runner"
)

const (
	inputName = "approval"
	// resultPatience is how long the result of a call that has ended waits for a client that has not come back.
	resultPatience = time.Hour
)

// parkable is a call that can outlast its request. In the newer protocol a server asks by ending the
// request with a question, and the client repeats the request with the answer. The call must not
// start again, since a command may be half done and waiting on a host. So it stays parked.
type parkable struct {
	cancel    context.CancelFunc
	progress  progress
	questions chan pending
	// ended is closed once result is set.
	ended  chan struct{}
	result *sdk.CallToolResult
}

// pending is a question. It has a channel of its own, so that a late answer can never settle the next one.
type pending struct {
	call   *parkable
	form   *sdk.ElicitParams
	answer chan *sdk.ElicitResult
}

// parking holds the questions that are with the client, each under a random ticket that works once.
type parking struct{ tickets sync.Map }

func (p *parking) park(q pending) (ticket string) {
	ticket = rand.Text()
	p.tickets.Store(ticket, q)
	go func() {
		<-q.call.ended
		time.AfterFunc(resultPatience, p.forget(ticket))
	}()
	return ticket
}

func (p *parking) forget(ticket string) func() { return func() { p.tickets.Delete(ticket) } }

func (p *parking) take(ticket string) (pending, bool) {
	value, _ := p.tickets.LoadAndDelete(ticket)
	q, ok := value.(pending)
	return q, ok
}

func (s *server) startParkable(ctx context.Context, request *sdk.CallToolRequest, spec runner.Spec) (*sdk.CallToolResult, error) {
	life, cancel := context.WithCancel(s.life)
	call := &parkable{cancel: cancel, questions: make(chan pending), ended: make(chan struct{})}
	go func() {
		defer cancel()
		call.result = s.run(withElicitor(life, request.ClientInfo(), call.elicit), request, spec, &call.progress)
		close(call.ended)
	}()
	return s.attend(ctx, request, call), nil
}

func (s *server) answerParked(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	q, ok := s.parked.take(request.Params.RequestState)
	if !ok {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "that requestState is unknown, or has been used"}
	}
	answer, ok := request.Params.InputResponses[inputName].(*sdk.ElicitResult)
	if !ok || answer == nil {
		answer = &sdk.ElicitResult{Action: "cancel"}
	}
	q.answer <- answer
	return s.attend(ctx, request, q.call), nil
}

// attend returns the call's result, or its next question.
func (s *server) attend(ctx context.Context, request *sdk.CallToolRequest, call *parkable) *sdk.CallToolResult {
	defer call.progress.reportTo(ctx, request)()
	defer context.AfterFunc(ctx, call.cancel)()
	select {
	case <-call.ended:
		return call.result
	case q := <-call.questions:
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{inputName: q.form}, RequestState: s.parked.park(q)}
	}
}

func (call *parkable) elicit(ctx context.Context, form *sdk.ElicitParams) (*sdk.ElicitResult, error) {
	q := pending{call: call, form: form, answer: make(chan *sdk.ElicitResult, 1)}
	select {
	case call.questions <- q:
	case <-call.ended:
		// A background job has outlived its call, and there is no request left to ask through.
		return nil, approvals.ErrNobody
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case answer := <-q.answer:
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
