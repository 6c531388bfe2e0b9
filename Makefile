SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory
export CGO_ENABLED := 0

IMG ?= localhost/belay-manager:dev
RUNNER_IMG ?= $(subst belay-manager,belay-runner,$(IMG))
# Ginkgo processes for the end-to-end suite. Its specs mostly wait, so this may exceed the cores.
PROCS ?= 4
# Passed on to a suite or the benchmark, as in `make e2e ARGS=--focus=diamond`.
ARGS ?=

# api/ is a module of its own, which ./... leaves out.
PACKAGES := ./... belay.dev/belay/api/...
# The suites in test/ that are not run by plain go test.
OWN_TARGETS := integration|e2e|chaos|bench|install|agents|compat|ui
# The programs that the unit and envtest suites start.
TEST_ENV = KUBEBUILDER_ASSETS="$(CURDIR)/bin" PATH="$$(dirname "$$(realpath bin/postgres)"):$(CURDIR)/bin:$$PATH"
SCRIPTS = .ci/run $(shell grep -rlE '^\#(!/usr/bin/env bash| shellcheck shell)' hack test --exclude-dir node_modules)

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

##@ Develop

.PHONY: generate
generate: ## Regenerate deep copies, CRDs, RBAC, the manifests in config/ and the API reference.
	@hack/generate

PROGRAMS := bin/manager bin/agent-runner bin/belay-push bin/kubectl-belay bin/scripted-model
.PHONY: build $(PROGRAMS)
build: $(PROGRAMS) ## Build the programs into bin/.
bin/manager bin/kubectl-belay:
	hack/build -o $@ ./cmd/$(@F)
bin/agent-runner:
	go build -o $@ ./agent-runner
bin/belay-push:
	go build -o $@ ./agent-runner/belay-push
bin/scripted-model:
	go build -o $@ ./test/cmd/scripted-model

# Only lint runs go vet. The one in go test would go through all the dependencies again.
.PHONY: test unit integration
test: unit integration ## Run the unit and envtest suites. Needs no cluster and no root.
unit:
	@hack/tools kubernetes etcd postgresql helm seaweedfs ripgrep git-lfs
	$(TEST_ENV) go test -vet=off -count=1 -timeout 30m $(ARGS) $$(go list $(PACKAGES) | grep -vE '/test/($(OWN_TARGETS))(/|$$)')
# Each process has an API server and a manager of its own.
integration: bin/ginkgo
	@hack/tools kubernetes etcd postgresql helm seaweedfs
	go test -vet=off -c -o test/integration/integration.test ./test/integration
	$(TEST_ENV) bin/ginkgo --procs=3 --timeout=30m $(ARGS) test/integration/integration.test

# SQLite's code is translated from C and keeps its data outside Go's heap, so the detector would only slow it down.
# Leave out no package that uses sync.Map: the linker could take that copy for all, and false races would be reported.
RACE_FLAGS := -race -gcflags='modernc.org/sqlite/lib=-race=false'
# Merging and pushing take long, and do one thing at a time.
RACE_PACKAGES = $$(go list ./agent-runner/... ./internal/controller/... ./internal/manager/... | grep -vE '/(merge|push)$$')

# Of the envtest suite, only the specs with the label race run here.
.PHONY: race race-build
race: ## Run the runner's and the manager's tests under the race detector. Needs a C compiler.
	@hack/tools kubernetes etcd postgresql ripgrep git-lfs
	$(TEST_ENV) CGO_ENABLED=1 go test $(RACE_FLAGS) -vet=off -count=1 $(RACE_PACKAGES)
	$(TEST_ENV) CGO_ENABLED=1 go test $(RACE_FLAGS) -vet=off -count=1 ./test/integration -ginkgo.label-filter=race

# This compiles what race needs into Go's cache, and runs nothing.
race-build:
	CGO_ENABLED=1 go list $(RACE_FLAGS) -export -test $(RACE_PACKAGES) ./test/integration >/dev/null

.PHONY: fixture
fixture: ## Write test/fixtures/NAME from a run of this version.
	@hack/tools kubernetes etcd seaweedfs
	KUBEBUILDER_ASSETS="$(CURDIR)/bin" go test ./test/integration -ginkgo.focus='A new fixture' -write-fixture='$(or $(NAME),$(error set NAME))'

.PHONY: compat
compat: ## Run the loop against aimock and llama-server. Needs npm.
	@hack/tools llama-server
	npm install --prefix test/compat --no-package-lock --ignore-scripts --no-audit --no-fund
	go test -count=1 $(ARGS) ./test/compat

.PHONY: lint lint-other lint-go
lint: lint-other lint-go ## Run golangci-lint, go vet, shellcheck, tsc and mypy, and check that generated files are up to date.
lint-other:
	@hack/tools shellcheck
	bin/shellcheck -x $(SCRIPTS)
	hack/generate --check
	npm --prefix internal/plugin/webui ci --no-audit --no-fund && npm --prefix internal/plugin/webui run check
	test/agents/typecheck
lint-go:
	@hack/tools golangci-lint
	go vet $(PACKAGES)
	bin/golangci-lint run
	cd api && ../bin/golangci-lint run
	go -C api mod tidy -diff

##@ Local cluster

.PHONY: up
up: ## Start the local cluster and install this checkout's Belay, or update it in place.
	@hack/up

.PHONY: down
down: ## Remove the local cluster and all that is in it.
	@hack/cluster down

# One node starts sooner, and leaves more of the machine to what is measured.
demo demo-local bench: export BELAY_NODES ?= 1

.PHONY: demo
demo: up bin/scripted-model bin/kubectl-belay ## Run the report workflow and kill its writer midway.
	@hack/cluster exec hack/demo

# The downloads come first, so that a missing program stops this before the cluster is started.
.PHONY: demo-local
demo-local: ## Run a workflow on a small real model, and kill a runner midway. Needs micromamba or llama-server.
	@hack/tools llama-server
	@model=$$(hack/local-model) && $(MAKE) up bin/kubectl-belay && hack/demo-local "$$model"

# The cluster's network has no route out, so whatever runs there is built first.
.PHONY: bin/ginkgo
bin/ginkgo:
	go build -o $@ github.com/onsi/ginkgo/v2/ginkgo

# $(call suite,NAME,GINKGO_FLAGS) runs test/NAME in the cluster's network, from its own folder.
define suite
go test -vet=off -c -o test/$(1)/$(1).test ./test/$(1)
hack/cluster exec bin/ginkgo $(2) $(ARGS) test/$(1)/$(1).test
endef

.PHONY: e2e
e2e: up build bin/ginkgo ## Run the end-to-end suite.
	$(call suite,e2e,--procs=$(PROCS))

.PHONY: e2e-agents
e2e-agents: up build bin/ginkgo ## Run third-party agent programs as command agents. Needs npm and micromamba.
	test/agents/prepare
	$(call suite,agents,-v)

.PHONY: e2e-ui
e2e-ui: up build bin/ginkgo ## Test the plugin's page in a browser. Needs chromium.
	$(call suite,ui,-v --label-filter='!bench')

.PHONY: e2e-install
e2e-install: up build bin/ginkgo ## Test the roles, and uninstalling and installing by Helm and by make.
	@hack/tools helm
	$(call suite,install,-v)

.PHONY: chaos
chaos: up bin/ginkgo ## Run the fault-injection suite.
	@hack/tools postgresql helm
	$(call suite,chaos,-v)

.PHONY: bench
bench: up build bin/ginkgo ## Measure latency, throughput and memory. Needs chromium.
	$(call suite,bench,-v --timeout=2h)
	$(call suite,ui,-v --label-filter=bench)
	@hack/tools ripgrep
	@hack/tools restic
	$(TEST_ENV) go test -vet=off -count=1 -timeout 1h -v ./test/bench/files
	go test -p 1 -run '^$$' -bench . ./agent-runner/... ./internal/...

##@ Install in the cluster of your kubeconfig

.PHONY: docker-build
docker-build: ## Build IMG and RUNNER_IMG with Docker.
	docker build --target manager --build-arg VERSION="$$(hack/version)" --tag '$(IMG)' .
	docker build --target runner --build-arg VERSION="$$(hack/version)" --tag '$(RUNNER_IMG)' .

.PHONY: docker-push
docker-push: ## Push IMG and RUNNER_IMG.
	docker push '$(IMG)'
	docker push '$(RUNNER_IMG)'

.PHONY: deploy
deploy: ## Install or upgrade Belay with IMG and RUNNER_IMG.
	@hack/tools kubernetes
	hack/manifests '$(IMG)' '$(RUNNER_IMG)' | bin/kubectl apply --server-side --force-conflicts -f -
	bin/kubectl -n belay-system rollout status deployment/belay-manager --timeout 15m

.PHONY: undeploy
undeploy: ## Uninstall Belay, but keep its CRDs, its namespace and the journal.
	@hack/tools kubernetes
	bin/kubectl delete -k config/default --selector '!belay.dev/keep' --ignore-not-found --cascade=foreground

.PHONY: dist
dist: ## Write the chart, install.yaml, the images and the plugin's archives to dist/.
	@hack/dist
