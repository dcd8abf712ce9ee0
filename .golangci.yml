version: "2"
run:
  build-tags: [seccompgen]
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    errcheck:
      exclude-functions:
        - golang.org/x/sys/unix.Close
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofumpt]
