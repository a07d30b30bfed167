# docker buildx build --platform linux/amd64,linux/arm64 --tag IMAGE --push .
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
# Only wheels, which each dependency has for both architectures, so no compiler is needed.
RUN python -m venv /opt/npuscope \
 && /opt/npuscope/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /wheels . \
 && /opt/npuscope/bin/pip install --no-cache-dir --only-binary :all: --constraint constraints.txt "$(echo /wheels/*.whl)[cluster]"

FROM ${BASE}
COPY --from=build /opt/npuscope /opt/npuscope
RUN useradd --uid 10001 --no-create-home --home-dir /tmp npuscope && install -d -o npuscope -g npuscope /data
ENV PATH=/opt/npuscope/bin:$PATH NPUSCOPE_DATA_DIR=/data
USER 10001
ENTRYPOINT ["npuscope"]
