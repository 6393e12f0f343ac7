#!/bin/sh
# Checks a running deployment from end to end, with one new task in the Dag `smoke`. It needs the API's settings.
set -eu

ATTEMPTLOG_TOKEN=$(attemptlog token --subject smoke-test --ttl 600)
export ATTEMPTLOG_TOKEN

attemptlog run "smoke/$(date +%s)/hello" -- echo "Hello from attemptlog"
attemptlog status
attemptlog audit
