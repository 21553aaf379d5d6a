PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt
# With ENVTEST=1, local clusters have only the three programs that they have on a Mac.
ASSETS := $(if $(ENVTEST),KUBEWRIGHT_ASSETS="$$(PYTHONPATH=tests $(BIN)/python -m support.envtest)")
DIST ?= dist
RELEASE = $(BIN)/python -m tools.release --registry="$(REGISTRY)" --only="$(ONLY)" --architectures="$(ARCHITECTURES)"
BRIEFLY := $(if $(BRIEF),and not long)
# The tests start Python hundreds of times, and would compile the package each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: release-check release-wheel release-upload release-images release-postgres-image release-charts
.PHONY: run test lint test-slow e2e images verify soak model chaos bench bench-scale bench-churn bench-operators bench-postgres docs pictures contract generate

run: $(VENV)/.run  ## The hello operator on a local cluster
	$(BIN)/kubewright dev hello

test: $(VENV)/.dev  ## The tests, on real API servers
	$(ASSETS) $(BIN)/pytest -q -n 3 -m "not slow and not e2e" $(ARGS)

test-slow: $(VENV)/.dev $(BIN)/promtool  ## Those that take ten seconds or more: installation, failover, a short soak, `verify`
	$(ASSETS) PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -q -n 3 -m "slow $(BRIEFLY)" --ignore=tests/verify $(ARGS)
	$(ASSETS) $(BIN)/pytest -q -n 2 -m "slow $(BRIEFLY)" tests/verify $(ARGS)

e2e: $(VENV)/.dev  ## Real pods, in private network namespaces; it needs root. ONLY=name runs one subject
	tests/e2e/install $(if $(BRIEF),,chromium libnss3-tools)
	$(BIN)/pytest -q -m "e2e $(BRIEFLY)" -n 3 --dist loadfile $(if $(ONLY),tests/e2e/test_$(ONLY)*.py,tests/e2e) $(ARGS)

images: $(VENV)/.dev  ## What `make e2e` would otherwise build on first use
	tests/e2e/install
	cd tests && $(abspath $(BIN))/python -m rig

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

verify: $(VENV)/.dev  ## Every check of `kubewright verify`, on each bundled operator or on ONLY=name
	set -e; for name in $(or $(ONLY),hello cloudflare kafka opensearch postgres route services); do $(BIN)/kubewright verify $$name $(ARGS); done

soak: $(VENV)/.dev  ## 200 objects under every fault, for ten minutes
	SOAK_SECONDS=600 SOAK_OBJECTS=200 $(BIN)/pytest -q -s tests/runtime/test_soak.py

model: $(VENV)/.dev  ## Random edits, restores and faults for half an hour, checked against a model
	MODEL_SECONDS=$${MODEL_SECONDS:-1800} $(BIN)/pytest -q -s -m "not long" tests/runtime/test_no_data_loss.py

chaos: $(VENV)/.dev  ## PostgreSQL under random faults for half an hour; it needs root. ONLY=Strict, Asynchronous or S3 varies it
	tests/e2e/install
	CHAOS_SECONDS=$${CHAOS_SECONDS:-1800} $(BIN)/pytest -q -s -m e2e \
	  "tests/e2e/test_postgres_chaos.py::test_no_row_is_lost_and_it_ends_ready_and_restorable[$(or $(ONLY),Synchronous)]"

bench: $(VENV)/.dev  ## Against controller-runtime, kube-rs and kopf
	$(INSTALL) --group bench
	$(BIN)/python benchmarks/run.py $(ARGS)
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/verify_time.py

bench-scale: $(VENV)/.dev  ## 100,000 objects, on one replica and on four shards
	$(BIN)/python benchmarks/scale.py $(ARGS)

bench-churn: $(VENV)/.dev  ## Memory over an hour in which objects come and go
	$(BIN)/python benchmarks/churn.py $(ARGS)

bench-operators: $(VENV)/.dev  ## postgres, kafka and route with many objects; it needs Java, Maven and knotd
	PYTHONPATH=benchmarks:tests $(BIN)/python -m bundled $(ARGS)

bench-postgres: $(VENV)/.dev  ## How long writes stop; it needs root
	tests/e2e/install
	$(BIN)/python benchmarks/postgres_outage.py

docs: $(VENV)/.docs  ## The documentation site, in build/site; a broken link or anchor fails it
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

pictures: $(VENV)/.dev  ## The README's pictures, from real runs
	$(BIN)/python -m tools.pictures

contract: $(VENV)/.dev  ## contract/ and docs/reference/, unless something that was released would break
	$(BIN)/python -m tools

generate: $(VENV)/.dev  ## The built-in kinds, from the OpenAPI of Kubernetes' releases; it needs Go
	$(BIN)/python -m kubewright.scaffold.builtin src/kubewright/k8s
	$(BIN)/ruff check --quiet --fix src/kubewright/k8s
	$(BIN)/ruff format --quiet src/kubewright/k8s

release-check: $(VENV)/.run  ## That TAG names the version in pyproject.toml
	$(RELEASE) check --tag="$(TAG)"

release-wheel: | $(BIN)/uv  ## The wheel and the source archive, in dist/
	$(BIN)/uv build --quiet --python $(BIN)/python --out-dir "$(DIST)"

release-upload: | $(BIN)/uv  ## Those two, to the package index at UPLOAD_URL
	@test -n "$(UPLOAD_URL)" || { echo "error: set UPLOAD_URL to a package index's address for uploads" >&2; exit 1; }
	$(BIN)/uv publish --publish-url "$(UPLOAD_URL)" "$(DIST)/*"

release-images: $(VENV)/.dev  ## Each bundled operator's image, for amd64 and arm64, to REGISTRY
	$(RELEASE) images

release-postgres-image: $(VENV)/.run  ## The image of PostgreSQL itself; it needs buildah and QEMU
	$(RELEASE) postgres-image --base="$(BASE)"

release-charts: $(VENV)/.dev  ## Each bundled operator's chart, to REGISTRY/charts
	$(RELEASE) charts

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("kubewright needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt uv

# conda-forge's Prometheus has no promtool. Debian's is unpacked, not installed, so nothing starts.
$(BIN)/promtool: | $(BIN)/uv
	command -v promtool && ln -s "$$(command -v promtool)" $@ || (cd $(VENV) && apt-get download -qq prometheus \
	  && dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=2 ./usr/bin/promtool \
	  && rm prometheus_*.deb)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[sdk]'
	@touch $@

$(VENV)/.docs: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --group docs
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[all]' --group dev
	@touch $@
