# One image for web processes and workers. See docs/deployment.md.
FROM python:3.12-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/evalweb \
    && /opt/evalweb/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[team,otel]"

FROM node:22-bookworm-slim AS node

FROM python:3.12-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git ripgrep \
    && rm -rf /var/lib/apt/lists/*

# Under /usr, which is what a bubblewrap sandbox sees of the image.
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
# npm packages, such as "@anthropic-ai/claude-code@VERSION @openai/codex@VERSION".
ARG AGENTS=""
RUN if [ -n "$AGENTS" ]; then npm install --global --no-fund --no-audit $AGENTS && npm cache clean --force; fi

COPY --from=build /opt/evalweb /opt/evalweb
RUN ln -s /opt/evalweb/bin/evalweb /usr/local/bin/evalweb \
    && useradd --create-home --uid 10001 evalweb \
    && install -d -o evalweb -g evalweb -m 700 /data /blobs
USER 10001
WORKDIR /home/evalweb
ENV EVALWEB_HOME=/data PYTHONUNBUFFERED=1
EXPOSE 8000
CMD ["evalweb", "serve", "--host", "0.0.0.0", "--port", "8000"]
