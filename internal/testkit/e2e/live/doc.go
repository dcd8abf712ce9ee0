// Package live holds the tests in which a real model drives marex: a small one in llama.cpp's server on loopback,
// directly and behind LiteLLM. `make test-live` installs them and runs the tests. Anywhere else they skip.
package live
