# PostgreSQL and two replicas behind nginx, at http://localhost:8080/mcp. See docs/replicas.md.
name: portvakt

x-portvakt: &portvakt
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *portvakt
  command: [serve, --policy, /etc/portvakt/policy.toml, --http, "0.0.0.0:8000"]
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    PORTVAKT_DATABASE_URL: postgresql://portvakt_server:${SERVER_PASSWORD:?see docs/replicas.md}@postgres/portvakt
    PORTVAKT_SIGNING_KEY: ${SIGNING_KEY:?see docs/replicas.md}
  volumes:
    - ./deploy:/etc/portvakt:ro
    - home:/var/lib/portvakt
  depends_on:
    setup: { condition: service_completed_successfully }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: portvakt
      POSTGRES_USER: portvakt_owner
      POSTGRES_PASSWORD: ${OWNER_PASSWORD:?see docs/replicas.md}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image first runs a server that has only a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, portvakt_owner, --dbname, portvakt]
      interval: 2s
      retries: 30

  # The only Portvakt that has the owner's URL. Erase with `docker compose run setup audit erase`.
  setup:
    <<: *portvakt
    command: [database, setup]
    healthcheck: { disable: true }
    environment:
      PORTVAKT_DATABASE_URL: postgresql://portvakt_owner:${OWNER_PASSWORD}@postgres/portvakt
      PORTVAKT_SERVER_ROLE_PASSWORD: ${SERVER_PASSWORD}
      PORTVAKT_SIGNING_KEY: ${SIGNING_KEY}
    volumes:
      - home:/var/lib/portvakt
    depends_on:
      postgres: { condition: service_healthy }

  replica-1: *replica
  replica-2: *replica

  balancer:
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      replica-1: { condition: service_healthy, restart: true }
      replica-2: { condition: service_healthy, restart: true }

volumes:
  database:
  home:
