package app

import (
	"slices"
	"testing"

	"marex/internal/config"
)

func TestOwnerPorts(t *testing.T) {
	for _, c := range []struct {
		baseURL, proxy string
		want           []uint16
	}{
		{"http://localhost:11434/v1", "", []uint16{11434}},
		{"http://LocalHost.:08000", "", []uint16{8000}},
		{"https://llm.localhost/v1", "", []uint16{443}},
		{"http://[::1]:8080", "", []uint16{8080}},
		{"http://0.0.0.0:8000", "", []uint16{8000}},
		{"http://gpu.example:8000", "", nil},
		{"https://api.example/v1", "127.0.0.1:3128", []uint16{3128}},
		{"", "http://proxy.example:3128", nil},
	} {
		cfg := &config.Config{}
		cfg.BaseURL, cfg.Sources.Getenv = c.baseURL, func(name string) string { return map[string]string{"https_proxy": c.proxy}[name] }
		if got := ownerPorts(cfg); !slices.Equal(got, c.want) {
			t.Errorf("%q through %q: got %v, want %v", c.baseURL, c.proxy, got, c.want)
		}
	}
}
