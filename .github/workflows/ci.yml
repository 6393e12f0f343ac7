name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The runner has a Docker engine, so the shared Kafka and PostgreSQL are testcontainers.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/attemptlog
          key: attemptlog-${{ runner.os }}-${{ hashFiles('services/attemptlog/launcher/kafka-jars.txt', 'uv.lock') }}
      - run: bash .ci/run

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: deploy/make-env.sh
      - run: docker compose up --build --wait --wait-timeout 300
      - run: docker compose exec -T api sh -c "$(cat deploy/smoke-test.sh)"
      - name: The data outlives the containers
        run: |
          docker compose down
          docker compose up --wait --wait-timeout 300
          docker compose exec -T postgres psql -U attemptlog -tAc "SELECT state FROM task_instance" | grep -x success
          docker compose exec -T api attemptlog audit
      - if: failure()
        run: docker compose logs --no-color
