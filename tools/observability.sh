#!/usr/bin/env bash
# Installs Prometheus and Docker Compose from conda-forge into .tools/observability, for tests/test_telemetry_stack.py.
exec "$(dirname "$0")/conda.sh" observability prometheus "docker-compose>=2"
