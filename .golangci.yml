version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    usestdlibvars:
      http-method: false # tables of requests read better as "GET" and 429
      http-status-code: false
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing
    rules:
      - linters: [staticcheck] # errcheck asks for the blank that S1005 would remove
        text: S1005
        source: _ = <-

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/cupo/cupo

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
