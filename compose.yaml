# A team's server on one machine. Copy deploy/env.example to .env first; docs/deployment.md has the steps.
name: evalweb

x-stores: &stores
  EVALWEB_PUBLIC_URL: https://${EVALWEB_HOST:?Set it in .env}
  EVALWEB_DATABASE_URL: postgresql://evalweb:${POSTGRES_PASSWORD:?Set it in .env}@postgres/evalweb
  EVALWEB_REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis
  EVALWEB_BLOB_URL: ${EVALWEB_BLOB_URL:-/blobs}

x-evalweb: &evalweb
  build:
    context: .
    args:
      AGENTS: ${AGENTS:-}
  init: true
  restart: unless-stopped
  environment: *stores
  volumes: ["blobs:/blobs"]
  cap_drop: [ALL]

services:
  proxy:
    image: nginx:stable-alpine
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    networks: [front]
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./deploy/tls:/etc/nginx/tls:ro
    depends_on:
      # nginx looks the name up once, so it is restarted along with them.
      web: {condition: service_healthy, restart: true}

  web:
    <<: *evalweb
    command: [evalweb, serve, --host, 0.0.0.0, --port, "8000", --processes, "${WEB_PROCESSES:-2}"]
    env_file: [{path: deploy/web.env, required: false}]
    networks: [front, stores]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 20s
      start_period: 5m

  worker:
    <<: *evalweb
    command: [evalweb, worker, --concurrency, "${TRIALS_PER_WORKER:-8}"]
    # The agents' and the judge's keys, which the web processes do not need.
    env_file: [{path: deploy/worker.env, required: false}]
    networks: [agents, stores]
    depends_on:
      # It is the one that migrates.
      web: {condition: service_healthy}
    deploy:
      replicas: ${WORKERS:-2}
    # A worker that is told to stop lets its trials finish.
    stop_grace_period: 30m
    # Docker's default profiles forbid the namespaces and the /proc that bubblewrap makes for each trial.
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

  postgres:
    image: postgres:17
    restart: unless-stopped
    # One for each running trial, five more for each worker, and a hundred for the web processes.
    command: [postgres, -c, "max_connections=${MAX_CONNECTIONS:-200}"]
    environment:
      POSTGRES_USER: evalweb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    shm_size: 256m
    networks: [stores]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, evalweb]
      interval: 5s
      start_period: 1m

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    # It holds nothing that must be kept.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?Set it in .env}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    networks: [stores]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

networks:
  front:
  agents:
  stores: {internal: true}

volumes:
  blobs:
  postgres:
