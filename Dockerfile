# For amd64 and arm64: nothing here names an architecture.
FROM python:3.13-slim-trixie

# The sandbox needs libseccomp2, and tini reaps what commands leave behind. Skills call the rest.
# Debian drops a version when it patches it, so a pinned one would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl git jq libseccomp2 nodejs npm tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 skillwing \
    && install --directory --owner skillwing --group skillwing --mode 700 /data

WORKDIR /usr/src/skillwing
COPY pyproject.toml pins.txt ./
RUN pip install --no-cache-dir --constraint pins.txt uv \
    && uv pip install --system --no-cache --compile-bytecode \
        --constraint pins.txt --requirement pyproject.toml
COPY . .
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .

ENV SKILLWING_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /home/skillwing
VOLUME /data
HEALTHCHECK --interval=60s --timeout=20s --start-period=60s CMD ["skillwing", "health"]
ENTRYPOINT ["tini", "--", "skillwing"]
CMD ["run"]
