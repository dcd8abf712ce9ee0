package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSecretBytes = 16 << 10

// readSecret reads a line without echo from a terminal, or else the whole of stdin.
func readSecret(prompt string) (string, error) {
	const stdin = 0
	if !term.IsTerminal(stdin) {
		secret, err := io.ReadAll(io.LimitReader(transform.NewReader(os.Stdin, unicode.BOMOverride(transform.Nop)), maxSecretBytes+1))
		if len(secret) > maxSecretBytes {
			return "", errors.New("the key is longer than 16 KiB")
		}
		return string(secret), err
	}
	// In raw mode Ctrl-C is a key, so it cannot end the process with echo still off.
	modes, err := term.MakeRaw(stdin)
	if err != nil {
		return "", err
	}
	secret, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword(prompt)
	restoreErr := term.Restore(stdin, modes)
	if errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr)
		return "", restoreErr
	}
	return secret, errors.Join(err, restoreErr)
}
