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
  enable: [gci, gofumpt]
  settings:
    # The module path has no dot, so both would otherwise take marex's packages for the standard library's.
    gci:
      sections: [standard, default, localmodule]
    gofumpt:
      module-path: marex
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
