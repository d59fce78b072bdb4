# The images, as the targets `operator`, `runner` and `ray`. Build from the repository's root: `make images`.
FROM python:3.12-slim AS base
ENV PYTHONUNBUFFERED=1
# The official image ships the standard library without bytecode, which a non-root user would compile at every start.
RUN python -m compileall -q -x '/(site-packages|tests?)/' /usr/local/lib/python3.12

# No image keeps these.
FROM base AS tools
RUN python -m venv /tools && /tools/bin/pip install --no-cache-dir uv==0.14.0 hatchling==1.33.0

# Each image's share of the lock.
FROM tools AS pins
COPY images/*.in requirements.lock /pins/
RUN cd /pins && for image in operator runner ray; do \
      /tools/bin/uv pip compile $image.in -c requirements.lock -q --no-cache --no-header --no-annotate -o $image.txt || exit; \
    done

FROM tools AS package
COPY . /source
RUN cd /source && /tools/bin/hatchling build -t wheel \
 && /tools/bin/uv pip install -q --no-cache --no-deps --compile-bytecode --python /usr/local/bin/python \
      --prefix /package dist/*.whl \
 && rm -r /package/bin

# No image has the command line, or a package of ours that it does not import.
FROM package AS operator-code
RUN cd /package/lib/*/site-packages && rm -r bakeoff bakeoff_runners

FROM package AS runner-code
RUN cd /package/lib/*/site-packages && rm -r bakeoff/cli bakeoff_gateway bakeoff_operator

FROM base AS operator
COPY --from=pins /pins/requirements.lock /pins/operator.txt /usr/share/bakeoff/
COPY images/install-locked /usr/share/bakeoff/
RUN sh /usr/share/bakeoff/install-locked operator.txt
COPY --from=operator-code /package /usr/local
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
COPY --from=runner-code /package /usr/local
USER 65532:65532
ENTRYPOINT ["python", "-m", "bakeoff_runners"]

FROM runner-packages AS runner
COPY --from=runner-code /package /usr/local
USER 65532:65532
ENTRYPOINT ["python", "-m", "bakeoff_runners"]
