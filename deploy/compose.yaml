# One crawl, shared by several workers. The queue is in PostgreSQL, and the archive goes to ./crawls/$NAME.
#   mkdir -p crawls
#   URL=https://example.org/ POSTGRES_PASSWORD=... CRAWLER="$(id -u):$(id -g)" docker compose up --scale worker=3
name: browsercrawl

x-crawler: &crawler
  image: browsercrawl
  user: ${CRAWLER:-1000:1000}
  environment:
    BROWSERCRAWL_DATABASE: postgresql://browsercrawl@database/browsercrawl
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    BROWSERCRAWL_OUT: /crawls/${NAME:-crawl}
    BROWSERCRAWL_CONTACT: ${CONTACT:-}
    BROWSERCRAWL_LOG_FORMAT: json
  volumes:
    - type: bind
      source: ./crawls
      target: /crawls
      bind:
        create_host_path: false # Docker would create it, owned by root
  depends_on:
    database:
      condition: service_healthy
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  cpus: 2
  mem_limit: 4g
  stop_grace_period: 60s

services:
  # The coordinator: starts the crawl, fetches pages like a worker, and writes the index and the reports at the end.
  crawl:
    <<: *crawler
    build: ..
    command: [crawl, "${URL:?name the site to crawl}"]

  worker:
    <<: *crawler
    pull_policy: never # the image is built for `crawl`
    command: [worker]
    restart: on-failure:5

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: browsercrawl
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=browsercrawl]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
