package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// farewell is how long requests may still take once the client's input has ended.
const farewell = 2 * time.Second

// transport adds two things to the SDK's. Requests that came before the end of input get a
// moment to be answered, as a script that pipes them in expects. And a request that the client
// has cancelled gets no response, which clients would report as a stray one.
type transport struct {
	sdk.Transport
	sdk.Connection

	mu sync.Mutex
	// wanted holds the open requests, with false for those that were cancelled.
	wanted map[jsonrpc.ID]bool
}

func (t *transport) Connect(ctx context.Context) (_ sdk.Connection, err error) {
	t.wanted = map[jsonrpc.ID]bool{}
	t.Connection, err = t.Transport.Connect(ctx)
	return t, err
}

func (t *transport) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := t.Connection.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok {
		t.note(request)
	}
	if errors.Is(err, io.EOF) {
		for deadline := time.Now().Add(farewell); t.open() > 0 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	}
	return message, err
}

func (t *transport) note(request *jsonrpc.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case request.Method == "subscriptions/listen": // It stays open for as long as the session.
	case request.IsCall():
		t.wanted[request.ID] = true
	case request.Method == "notifications/cancelled":
		var params sdk.CancelledParams
		_ = json.Unmarshal(request.Params, &params) // The SDK reports what is malformed.
		if id, err := jsonrpc.MakeID(params.RequestID); err == nil && t.wanted[id] {
			t.wanted[id] = false
		}
	}
}

func (t *transport) open() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.wanted)
}

func (t *transport) Write(ctx context.Context, message jsonrpc.Message) error {
	response, ok := message.(*jsonrpc.Response)
	if !ok {
		return t.Connection.Write(ctx, message)
	}
	t.mu.Lock()
	wanted, known := t.wanted[response.ID]
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.wanted, response.ID)
	}()
	if known && !wanted {
		return nil
	}
	return t.Connection.Write(ctx, message)
}
