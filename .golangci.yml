version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - intrange
    - makezero
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - moesim
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
