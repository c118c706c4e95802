# The support desk on Kafka and Redis, with each role in its own container.
#
#   docker compose up --build --wait --scale worker=3
#   docker compose exec supervisor jitney submit "Where is order A-1042?" --wait
#
# To keep the state in PostgreSQL:
#
#   STORE_URL=postgresql://postgres@postgres/postgres docker compose --profile postgres up --build --detach
#
# The console is at http://localhost:5486, and its token is CONSOLE_TOKEN, or else the one below.
# There is one broker and no password, so ports are open to this machine only.
name: jitney

x-servers: &servers
  JITNEY_BUS: kafka://kafka:29092
  JITNEY_STORE: ${STORE_URL:-redis://redis:6379}
  JITNEY_LIFELINE: network # So that a supervisor sees at once when a worker's container dies.

x-app: &app
  JITNEY_APP: examples/support_desk/desk.py

x-role: &role
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 90s # Steps get 25 s to finish, and a write that has begun gets its timeout, by default 60 s.
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }
  healthcheck: # A healthy role touches this file every second.
    test: find /tmp/healthy -newermt '10 seconds ago' | grep -q .
    interval: 5s
    start_period: 2m # The first start downloads the embedding model.

services:
  supervisor:
    <<: *role
    command: jitney serve supervisor --health-file /tmp/healthy
    environment: *servers # No app: it learns agents and playbooks from the workers.
    volumes: [models:/models]

  worker:
    <<: *role
    command: jitney serve worker --health-file /tmp/healthy
    environment:
      <<: [*servers, *app]

  tools:
    <<: *role
    command: jitney serve tools --health-file /tmp/healthy
    environment:
      <<: [*servers, *app]
      SHOP_DB: /data/shop.db
    volumes: [shop:/data, models:/models]

  memory:
    <<: *role
    command: jitney serve memory --health-file /tmp/healthy
    environment:
      <<: [*servers, *app]
    volumes: [models:/models]

  web:
    <<: *role
    command: jitney serve web --health-file /tmp/healthy
    ports: ["127.0.0.1:5486:5486"]
    environment:
      <<: *servers
      JITNEY_WEB__HOST: 0.0.0.0 # Of the container. Any address but loopback needs a token.
      JITNEY_WEB__TOKENS__OPERATOR__ROLE: operate
      JITNEY_WEB__TOKENS__OPERATOR__SECRET: ${CONSOLE_TOKEN:-for-this-machine-only}

  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # Containers and the host know the broker by different names, so each has a listener.
      KAFKA_LISTENERS: CONTAINERS://:29092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:29092 --list
      interval: 15s
      timeout: 15s
      start_period: 1m

  redis:
    image: redis:8
    restart: unless-stopped
    # Jitney refuses to start on a store that may forget what it has acknowledged.
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s

  postgres:
    image: postgres:17
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust # It has no port on the host.
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready --host 127.0.0.1
      interval: 5s

volumes:
  kafka:
  postgres:
  redis:
  shop:
  models:
