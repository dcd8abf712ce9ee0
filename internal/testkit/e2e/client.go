package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"

	"marex/internal/selfcheck/scripted"
)

// Client drives `marex mcp` from one goroutine, with no library in between, so
// that it adds next to nothing to a call's time and can keep many calls under way.
type Client struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	out    *json.Encoder
	in     *json.Decoder
	lastID int
}

// Reply is the result of the call with that ID.
type Reply struct {
	ID      int
	Text    string
	IsError bool
}

// Connect starts cmd, which is `marex mcp`, and greets it.
func Connect(cmd *exec.Cmd) (*Client, error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &Client{cmd: cmd, stdin: stdin, out: json.NewEncoder(stdin), in: json.NewDecoder(stdout)}
	_, err := c.request("initialize", scripted.Args{
		"protocolVersion": "2025-06-18",
		"capabilities":    scripted.Args{},
		"clientInfo":      scripted.Args{"name": "e2e", "version": "1"},
	})
	if err == nil {
		_, err = c.Receive()
	}
	if err == nil {
		err = c.write(0, "notifications/initialized", scripted.Args{})
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Call makes a call while no other is under way.
func (c *Client) Call(tool string, args scripted.Args) (Reply, error) {
	id, err := c.Send(tool, args)
	if err != nil {
		return Reply{}, err
	}
	for {
		if reply, err := c.Receive(); err != nil || reply.ID == id {
			return reply, err
		}
	}
}

// Send starts a call.
func (c *Client) Send(tool string, args scripted.Args) (id int, err error) {
	return c.request("tools/call", scripted.Args{"name": tool, "arguments": args})
}

// Cancel cancels a call. It may get a reply all the same.
func (c *Client) Cancel(id int) error {
	return c.write(0, "notifications/cancelled", scripted.Args{"requestId": id})
}

// Receive waits for the next reply.
func (c *Client) Receive() (Reply, error) {
	var message struct {
		ID     int
		Error  *struct{ Message string }
		Result struct {
			Content []struct{ Text string }
			IsError bool
		}
	}
	for message.ID == 0 {
		if err := c.in.Decode(&message); err != nil {
			return Reply{}, fmt.Errorf("read from marex mcp: %w", err)
		}
	}
	if message.Error != nil {
		return Reply{ID: message.ID, Text: "protocol error: " + message.Error.Message, IsError: true}, nil
	}
	reply := Reply{ID: message.ID, IsError: message.Result.IsError}
	for _, part := range message.Result.Content {
		reply.Text += part.Text
	}
	return reply, nil
}

// Close ends the server's input, and waits for it to exit.
func (c *Client) Close() error { return errors.Join(c.stdin.Close(), c.cmd.Wait()) }

func (c *Client) request(method string, params scripted.Args) (int, error) {
	c.lastID++
	return c.lastID, c.write(c.lastID, method, params)
}

func (c *Client) write(id int, method string, params scripted.Args) error {
	return c.out.Encode(struct {
		Version string        `json:"jsonrpc"`
		ID      int           `json:"id,omitempty"`
		Method  string        `json:"method"`
		Params  scripted.Args `json:"params"`
	}{"2.0", id, method, params})
}
