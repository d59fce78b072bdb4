# Every routine job. `make test` needs only make and Python 3.11 or later; hack/README.md covers the cluster.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

# Two scripts with the same verbs. The choice is made once, and only by a target that needs a cluster.
CLUSTER ?= $(eval CLUSTER := $(shell docker info >/dev/null 2>&1 && echo hack/kind || echo hack/cluster))$(CLUSTER)
NAMESPACE := bakeoff-system

.PHONY: quickstart test lint venv bytecode node-packages lock generate images install cluster cluster-down e2e e2e-controllers bench

# In an environment of its own, without the extras that the tests need.
quickstart: | $(UV)
	test -x .tools/quickstart/bin/python || $(UV) venv -q --python $(PYTHON) .tools/quickstart
	$(UV) pip install -q --python .tools/quickstart --constraint requirements.lock --editable .
	.tools/quickstart/bin/bakeoff run examples/quickstart

test: bytecode
	$(BIN)/pytest -q -n auto --maxprocesses 4 $(ARGS)

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

venv: $(BIN)/bakeoff

# The tests start hundreds of processes. Where PYTHONDONTWRITEBYTECODE is set, each would compile the source again.
bytecode: venv
	$(BIN)/python -m compileall -q client core gateway llm operator runners views

$(BIN)/bakeoff: | $(VENV)/.locked
	$(UV) pip install -q --python $(BIN)/python --no-deps --editable .

$(VENV)/.locked: requirements.lock | $(UV)
	test -x $(BIN)/python || $(UV) venv -q --python $(PYTHON) $(VENV)
	$(UV) pip install -q --python $(BIN)/python --require-hashes -r requirements.lock
	touch $@

# For the test of an app on Node.js, which skips without them.
node-packages:
	npm install --prefix tests/apps/node --ignore-scripts --no-audit --no-fund --no-package-lock

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install -q uv==0.14.0

# Keeps the versions that are locked already. To raise one: make lock ARGS="--upgrade-package NAME"
lock: | $(UV)
	$(UV) pip compile -q pyproject.toml --all-extras --group dev --group apps --universal --generate-hashes \
	  --python-version 3.11 --no-header --no-annotate -o requirements.lock $(ARGS)

generate: venv
	$(BIN)/python -m bakeoff_core.crds
	$(BIN)/python -m hack.reference
	$(BIN)/python -m dashboards

images:
	$(CLUSTER) build bakeoff-operator:dev --quiet --file images/Dockerfile --target operator .
	$(CLUSTER) build bakeoff-runner:dev --quiet --file images/Dockerfile --target runner .
	$(CLUSTER) build bakeoff-ray:dev --quiet --file images/Dockerfile --target ray .

# The tag never changes, so only a restart makes the operator use a new image.
install:
	$(CLUSTER) exec helm upgrade --install bakeoff charts/bakeoff --namespace $(NAMESPACE) --create-namespace $(ARGS)
	$(CLUSTER) exec kubectl --namespace $(NAMESPACE) rollout restart deployment/bakeoff-operator
	$(CLUSTER) exec kubectl --namespace $(NAMESPACE) rollout status deployment/bakeoff-operator --timeout 180s

cluster:
	$(CLUSTER) up
	$(MAKE) images CLUSTER=$(CLUSTER)
	$(MAKE) install CLUSTER=$(CLUSTER)

cluster-down:
	$(CLUSTER) down

e2e: bytecode
	hack/model/serve --prepare
	$(CLUSTER) exec hack/with-model "$$($(CLUSTER) address)" $(BIN)/pytest -o testpaths=tests/e2e \
	  -o addopts=--import-mode=importlib $(ARGS)

# The controllers that can be installed by name. hack/README.md says how to add the others.
CONTROLLERS ?= .tools/controllers
KUBERAY := github.com/ray-project/kuberay/ray-operator@v1.7.0
KUEUE := v0.17.0

$(CONTROLLERS)/installed:
	GOBIN=$(abspath $(@D)) go install $(KUBERAY)
	GOBIN=$(abspath $(@D)) go install sigs.k8s.io/kueue/cmd/kueue@$(KUEUE)
	ln -sfn "$$(go env GOMODCACHE)/$(KUBERAY)/config/crd/bases" $(@D)/ray-operator.crds
	ln -sfn "$$(go env GOMODCACHE)/sigs.k8s.io/kueue@$(KUEUE)/config/components/crd/bases" $(@D)/kueue.crds
	ln -sf "$$(go env GOMODCACHE)/sigs.k8s.io/kueue@$(KUEUE)/config/components/webhook/manifests.yaml" $(@D)/kueue.webhooks.yaml
	micromamba create -y -q -p $(abspath $(@D))/argo -c conda-forge argocd-cli=3.4.3 kubernetes-client=1.34 kustomize redis-server
	ln -sf argo/bin/argocd $(@D)/argocd
	touch $@

e2e-controllers: bytecode $(CONTROLLERS)/installed
	hack/cluster build bakeoff-kubectl:dev --quiet --file tests/controllers/kubectl.Dockerfile $(CONTROLLERS)/argo/bin
	hack/cluster exec env BAKEOFF_TEST_CONTROLLERS=$(CONTROLLERS) $(BIN)/pytest -rfEs -o testpaths=tests/controllers \
	  -o addopts=--import-mode=importlib $(ARGS)

bench: venv
	$(BIN)/python benchmarks/peers/run.py install
	$(BIN)/python benchmarks/peers/run.py eval $(ARGS)
