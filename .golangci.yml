version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoinits
    - gocritic
    - misspell
    - nilerr
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        reading:
          list-mode: lax
          files: ["**/internal/wire/*.go", "**/internal/measure/*.go", "!$test"]
          allow:
            - github.com/tokenpace/tokenpace/internal/budget
            - github.com/tokenpace/tokenpace/internal/labels
            - github.com/tokenpace/tokenpace/internal/record
            - github.com/tokenpace/tokenpace/internal/traffic
            - github.com/tokenpace/tokenpace/internal/wire
          deny:
            - {pkg: github.com/tokenpace/tokenpace, desc: imports run one way}
        tracking:
          list-mode: lax
          files: ["**/internal/load/*.go", "**/internal/phase/*.go", "**/internal/requestlog/*.go", "!$test"]
          allow:
            - github.com/tokenpace/tokenpace/internal/labels
            - github.com/tokenpace/tokenpace/internal/phase
            - github.com/tokenpace/tokenpace/internal/record
            - github.com/tokenpace/tokenpace/internal/stat
            - github.com/tokenpace/tokenpace/internal/traffic
          deny:
            - {pkg: github.com/tokenpace/tokenpace, desc: imports run one way}
        judging:
          list-mode: lax
          files: ["**/internal/drift/*.go", "!$test"]
          allow:
            - github.com/tokenpace/tokenpace/internal/load
            - github.com/tokenpace/tokenpace/internal/record
            - github.com/tokenpace/tokenpace/internal/stat
          deny:
            - {pkg: github.com/tokenpace/tokenpace, desc: imports run one way}
        wording:
          list-mode: lax
          files: ["**/internal/episode/*.go", "**/internal/probe/*.go", "!$test"]
          allow:
            - github.com/tokenpace/tokenpace/internal/drift
            - github.com/tokenpace/tokenpace/internal/human
            - github.com/tokenpace/tokenpace/internal/labels
            - github.com/tokenpace/tokenpace/internal/record
            - github.com/tokenpace/tokenpace/internal/spread
          deny:
            - {pkg: github.com/tokenpace/tokenpace, desc: imports run one way}
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
