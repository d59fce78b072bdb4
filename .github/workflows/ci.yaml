name: ci
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
env:
  # The reference datasets are not in this repository. Only their tests skip, and the summary lists them.
  BAKEOFF_TEST_DATA: none
  PYTEST_ADDOPTS: -rfEs
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: make lint

  test:
    runs-on: ubuntu-latest
    strategy:
      matrix: {python: ["3.11", "3.13"]}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "${{ matrix.python }}"}
      - run: sudo hack/install-test-tools
      - name: Let bubblewrap make its namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make node-packages test

  cluster:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      CLUSTER: hack/kind
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - uses: helm/kind-action@v1
        with: {install_only: true}
      - uses: azure/setup-helm@v4
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: sudo hack/install-test-tools
      - run: make cluster
      - name: Install KubeRay
        run: >-
          hack/kind exec helm install kuberay-operator kuberay-operator --version 1.7.0 --wait
          --repo https://ray-project.github.io/kuberay-helm/ --namespace kuberay --create-namespace
      - run: make e2e
      - if: failure()
        run: hack/kind exec kubectl -n bakeoff-system logs deployment/bakeoff-operator --tail 300
