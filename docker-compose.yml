name: whyserve

x-whyserve: &whyserve
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 75s
  volumes:
    - models:/models
  depends_on:
    redis:
      condition: service_healthy
    postgres:
      condition: service_healthy

x-environment: &environment
  WHYSERVE_REGISTRY: /models
  WHYSERVE_REDIS_URL: redis://redis:6379/0
  WHYSERVE_DATABASE_URL: postgresql://whyserve@postgres:5432/whyserve
  PGPASSWORD: ${POSTGRES_PASSWORD:-whyserve}

services:
  api:
    <<: *whyserve
    # The port is published on loopback alone. Set the keys before you publish it more widely:
    # once there are keys, every request needs one, in spite of --no-auth.
    command: ["serve", "--host", "0.0.0.0", "--port", "8000", "--no-auth"]
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      <<: *environment
      WHYSERVE_DEMO: ${WHYSERVE_DEMO:-true}
      WHYSERVE_RECORD: ${WHYSERVE_RECORD:-false}
      WHYSERVE_API_KEYS: ${WHYSERVE_API_KEYS:-}
      WHYSERVE_ADMIN_KEYS: ${WHYSERVE_ADMIN_KEYS:-}

  # For more: docker compose up --scale worker=4
  worker:
    <<: *whyserve
    command: ["worker", "--workers", "1", "--metrics-port", "8000"] # where the image's check looks
    environment: *environment

  redis:
    image: redis:7.4-alpine
    # Only cached results have an expiry, so volatile-lru never evicts a job or the queue.
    command:
      ["redis-server", "--appendonly", "yes", "--maxmemory", "512mb", "--maxmemory-policy", "volatile-lru"]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 2s
      retries: 30

  # The decision log. Its port is not published.
  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: whyserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-whyserve}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "whyserve"]
      interval: 2s
      retries: 30

volumes:
  models:
  postgres:
  redis:
