# For amd64 and arm64: nothing here names an architecture.
FROM node:26-trixie-slim AS node
# The version in .python-version.
FROM python:3.14-slim-trixie

# Debian's own Node.js is years older.
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm

# The sandbox needs libseccomp2, Node.js needs libatomic1 and libstdc++6, and tini reaps what
# commands leave behind. Skills call the rest.
# Debian drops a version when it patches it, so a pinned one would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        curl git jq libatomic1 libseccomp2 libstdc++6 tini \
    && rm -rf /var/lib/apt/lists/* \
    && ln --symbolic ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln --symbolic ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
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
