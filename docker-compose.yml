# One of everything on one host. See docs/deployment.md.
#   deploy/make-env.sh && docker compose up --build --wait
name: attemptlog

x-kafka: &kafka
  ATTEMPTLOG_KAFKA_BOOTSTRAP_SERVERS: kafka:19092

x-database: &database
  ATTEMPTLOG_DATABASE_URL: postgresql://attemptlog:${POSTGRES_PASSWORD:?run deploy/make-env.sh}@postgres:5432/attemptlog

x-api: &api
  ATTEMPTLOG_URL: http://api:8080
  ATTEMPTLOG_JWT_SECRET: ${ATTEMPTLOG_JWT_SECRET:?run deploy/make-env.sh}

x-container: &container
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *container
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    init:
      condition: service_completed_successfully
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(f"http://127.0.0.1:{os.environ['ATTEMPTLOG_PORT']}/readyz")
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    stop_grace_period: 1m
    # It has no authentication, so it is published on loopback only.
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,SERVICES://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},SERVICES://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # With no replica to fall back on, a record must be on disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      retries: 3
      start_period: 2m

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: attemptlog
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env.sh}
      POSTGRES_DB: attemptlog
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first, temporary server listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=attemptlog]
      interval: 5s
      timeout: 5s
      retries: 3
      start_period: 1m

  init:
    <<: *container
    command: [init, --replication, "1"]
    environment:
      <<: [*kafka, *database]
    depends_on:
      kafka:
        condition: service_healthy
      postgres:
        condition: service_healthy

  writer:
    <<: *service
    command: [serve, writer]
    environment: *kafka
    volumes: ["writer:/data"]

  projector:
    <<: *service
    command: [serve, projector]
    environment:
      <<: [*kafka, *database]

  api:
    <<: *service
    command: [serve, api]
    ports: ["127.0.0.1:${API_PORT:-8080}:8080"]
    environment:
      <<: [*kafka, *database, *api]
      ATTEMPTLOG_JWT_PREVIOUS_SECRETS: ${ATTEMPTLOG_JWT_PREVIOUS_SECRETS:-}
      ATTEMPTLOG_LOGS_URL: /logs
    volumes: ["api:/data", "logs:/logs"]

  scheduler:
    <<: *service
    command: [serve, scheduler]
    environment:
      <<: [*database, *api]

  notifier:
    <<: *service
    command: [serve, notifier]
    environment:
      <<: *kafka
      ATTEMPTLOG_WEBHOOKS: ${ATTEMPTLOG_WEBHOOKS:-}

volumes:
  kafka:
  postgres:
  writer:
  api:
  logs:
