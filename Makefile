# Building and testing need only Go and make. Go fetches the modules itself.

GO ?= go
VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/version/version.go)
COMMIT ?= $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null)
GOLANGCI_LINT ?= $(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# The commit comes from above, so that a checkout which git distrusts, or a tarball, still builds.
BUILD := CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=false \
	-ldflags '-s -w -X marex/internal/version.commit=$(COMMIT)'

.PHONY: build test test-race demo bench lint generate clean

build:
	$(BUILD) -o bin/marex ./cmd/marex

test:
	CGO_ENABLED=0 $(GO) test -timeout 30m ./...

# Needs a C compiler.
test-race:
	CGO_ENABLED=1 $(GO) test -race -timeout 60m ./...

demo: build
	bin/marex demo

# For some rows only: make bench BENCH='-rows cold,bash -rounds 50'. BENCH=-h lists them.
bench: build
	CGO_ENABLED=0 $(GO) run ./scripts/bench $(BENCH)

# lint and generate reach the seccomp generator, which needs a C compiler, pkg-config and libseccomp's headers.
lint:
	CGO_ENABLED=1 $(GO) vet -tags seccompgen ./...
	CGO_ENABLED=1 $(GOLANGCI_LINT) run ./...

generate:
	CGO_ENABLED=1 $(GO) generate ./...

clean:
	rm -rf bin dist
