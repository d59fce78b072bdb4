# For .github/workflows/: runs the gate on each pull request, posts the scorecard, and fails unless it passed.
# Set the variable BAKEOFF_GIT_URL to git+https://HOST/PATH@COMMIT, and the secret KUBECONFIG to a kubeconfig
# that may edit the namespace.
name: gate
on: pull_request
permissions: {contents: read, pull-requests: write}
# All pull requests share one Experiment, and with it `lastPassed` and the stored outputs. So they take turns.
# Without `queue: max`, GitHub keeps only one run waiting, and cancels the others.
concurrency: {group: gate, queue: max}
jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      KUBECONFIG: /tmp/kubeconfig
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - name: Install bakeoff
        env:
          SOURCE: ${{ vars.BAKEOFF_GIT_URL }}
          CONFIG: ${{ secrets.KUBECONFIG }}
        run: |
          pip install "$SOURCE"
          (umask 077 && printenv CONFIG >"$KUBECONFIG")
      - name: Run the gate
        run: |
          kubectl apply --server-side -k gate -n support-ci
          bakeoff wait support -n support-ci --timeout 1h --output md >results.md
      - name: Post the scorecard
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          if [ -s results.md ]; then gh pr comment "$NUMBER" --body-file results.md; fi
