# The images, as the targets `operator`, `runner` and `ray`. Build from the repository's root: `make images`.
FROM python:3.12-slim AS base
ENV PYTHONUNBUFFERED=1
# The official image ships the standard library without bytecode, which a non-root user would compile at every start.
RUN python -m compileall -q -x '/(site-packages|tests?)/' /usr/local/lib/python3.12

# No image keeps these.
FROM base AS tools
RUN python -m venv /tools && /tools/bin/pip install --no-cache-dir uv==0.14.0 hatchling==1.33.0

# Each image's share of the lock. A stage of its own, so that an edit to pyproject.toml which changes no dependency
# installs nothing again.
FROM tools AS pins
COPY pyproject.toml requirements.lock /pins/
RUN cd /pins \
 && pin() { /tools/bin/uv pip compile pyproject.toml -c requirements.lock -q --no-header --no-annotate "$@"; } \
 && pin -o operator.txt --extra operator --extra postgres \
 && pin -o runner.txt --extra litellm --extra files --extra math --extra mcp --extra tracing --extra optimizers \
 && pin -o ray.txt --extra ray \
 && rm -rf pyproject.toml /root/.cache

FROM tools AS package
COPY . /source
RUN cd /source && /tools/bin/hatchling build -t wheel \
 && /tools/bin/uv pip install -q --no-cache --no-deps --compile-bytecode --python /usr/local/bin/python \
      --prefix /package dist/*.whl

FROM base AS operator
COPY --from=pins /pins/requirements.lock /pins/operator.txt /usr/share/bakeoff/
COPY images/install-locked /usr/share/bakeoff/
RUN sh /usr/share/bakeoff/install-locked operator.txt
COPY --from=package /package /usr/local
USER 65532:65532
ENTRYPOINT ["python", "-m", "bakeoff_operator"]

FROM base AS runner-packages
# Any user id can write there, whichever one the cluster assigns.
ENV HOME=/tmp
COPY --from=pins /pins/requirements.lock /pins/runner.txt /usr/share/bakeoff/
COPY images/install-locked /usr/share/bakeoff/
RUN sh /usr/share/bakeoff/install-locked runner.txt

FROM runner-packages AS ray
COPY --from=pins /pins/ray.txt /usr/share/bakeoff/
RUN sh /usr/share/bakeoff/install-locked ray.txt
COPY --from=package /package /usr/local
USER 65532:65532
ENTRYPOINT ["python", "-m", "bakeoff_runners"]

FROM runner-packages AS runner
COPY --from=package /package /usr/local
USER 65532:65532
ENTRYPOINT ["python", "-m", "bakeoff_runners"]
