version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - ginkgolinter
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  disable:
    - govet # `make lint` runs go vet itself.
  settings:
    depguard:
      # Each rule lists the packages of Belay that some files may import. Other modules are free, unless it says so.
      rules:
        # The runner is copied into every Pod, and holds no Kubernetes client.
        runner:
          list-mode: lax
          files: ["**/agent-runner/**", "!$test"]
          allow:
            - belay.dev/belay/agent-runner/
            - belay.dev/belay/internal/addresses
            - belay.dev/belay/internal/livetext
            - belay.dev/belay/internal/outputschema
            - belay.dev/belay/internal/protocol
            - belay.dev/belay/internal/providererror
            - belay.dev/belay/internal/snapshot
          deny:
            - {pkg: belay.dev/belay/, desc: see the direction of imports in docs/architecture.md}
            - {pkg: k8s.io/, desc: the runner has no Kubernetes rights}
            - {pkg: sigs.k8s.io/, desc: the runner has no Kubernetes rights}
        # What the runner shares with the manager brings nothing else into it.
        shared:
          list-mode: lax
          files: ["**/internal/addresses/**", "**/internal/livetext/**", "**/internal/outputschema/**", "**/internal/protocol/**", "**/internal/providererror/**", "**/internal/snapshot/**", "!$test"]
          allow:
            - belay.dev/belay/internal/protocol
          deny:
            - {pkg: belay.dev/belay/, desc: see the direction of imports in docs/architecture.md}
            - {pkg: k8s.io/, desc: the runner imports this package}
        # The plugin reaches the manager only over the network.
        plugin:
          list-mode: lax
          files: ["**/internal/plugin/**", "**/cmd/kubectl-belay/**", "!$test"]
          allow:
            - belay.dev/belay/api/
            - belay.dev/belay/config/crd
            - belay.dev/belay/internal/livetext
            - belay.dev/belay/internal/misread
            - belay.dev/belay/internal/plan
            - belay.dev/belay/internal/plugin/
            - belay.dev/belay/internal/pods
            - belay.dev/belay/internal/protocol
            - belay.dev/belay/internal/snapshot
            - belay.dev/belay/internal/speccheck
            - belay.dev/belay/internal/statelog
            - belay.dev/belay/internal/templateplan
            - belay.dev/belay/internal/version
          deny:
            - {pkg: belay.dev/belay/, desc: see the direction of imports in docs/architecture.md}
        # The planners are pure: they know neither Pods nor the journal.
        plan:
          list-mode: lax
          files: ["**/internal/plan/**", "**/internal/jobplan/**", "!$test"]
          allow:
            - belay.dev/belay/api/
            - belay.dev/belay/internal/protocol
            - belay.dev/belay/internal/statelog
          deny:
            - {pkg: belay.dev/belay/, desc: see the direction of imports in docs/architecture.md}
        # These serve both the manager and the plugin.
        leaves:
          list-mode: lax
          files: ["**/internal/misread/**", "**/internal/pods/**", "**/internal/statelog/**", "**/internal/version/**", "!$test"]
          allow:
            - belay.dev/belay/api/
            - belay.dev/belay/internal/protocol
          deny:
            - {pkg: belay.dev/belay/, desc: see the direction of imports in docs/architecture.md}
        # The manager holds nothing of the other two programs.
        manager:
          list-mode: lax
          files: ["**/cmd/manager/**", "**/internal/controller/**", "**/internal/manager/**", "!$test"]
          deny:
            - {pkg: belay.dev/belay/agent-runner, desc: that is the runner}
            - {pkg: belay.dev/belay/internal/plugin, desc: that is the plugin}
            - {pkg: belay.dev/belay/test/, desc: that is for tests}
        # Only internal/manager itself puts the controllers and the gateway together.
        manager-parts:
          list-mode: lax
          files: ["**/internal/controller/**", "**/internal/manager/*/**", "!$test"]
          deny:
            - {pkg: belay.dev/belay/internal/controller$, desc: imports point away from it}
            - {pkg: belay.dev/belay/internal/manager$, desc: imports point away from it}
            - {pkg: belay.dev/belay/internal/manager/gateway$, desc: imports point away from it}
        # The journal is below all that reads or writes it.
        journal:
          list-mode: lax
          files: ["**/internal/manager/journal/**", "!$test"]
          allow:
            - belay.dev/belay/api/
            - belay.dev/belay/internal/jobplan
            - belay.dev/belay/internal/protocol
          deny:
            - {pkg: belay.dev/belay/, desc: see the direction of imports in docs/architecture.md}
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/onsi/gomega/gstruct
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
