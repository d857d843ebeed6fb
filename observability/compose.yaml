# For one machine: nothing here asks for a password, so every port is bound to loopback. See docs/telemetry.md.
name: burnish

services:
  prometheus:
    image: prom/prometheus:v3.13.1
    ports: ["127.0.0.1:9090:9090"]
    # Docker Desktop has this name already. On Linux it becomes the address of Docker's bridge.
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    command: [server, -dir=/data, -s3, -ip=seaweedfs, -volume.max=0, -master.volumeSizeLimitMB=256, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: tempo
      AWS_SECRET_ACCESS_KEY: not-a-secret
    volumes:
      - seaweedfs:/data
    healthcheck:
      # It also makes Tempo's bucket, without which Tempo does not start.
      test:
        - CMD-SHELL
        - >-
          wget -q -O /dev/null http://seaweedfs:8333/healthz
          && { echo s3.bucket.list | weed shell -master=seaweedfs:9333 | grep -q tempo
          || echo s3.bucket.create -name tempo | weed shell -master=seaweedfs:9333 | grep -q created; }
      interval: 10s
      timeout: 20s
      retries: 10

  tempo:
    image: grafana/tempo:2.10.8
    command: [-config.file=/etc/tempo.yaml]
    ports: ["127.0.0.1:3200:3200", "127.0.0.1:4318:4318"]
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo
    restart: on-failure
    depends_on:
      seaweedfs: {condition: service_healthy}

  loki:
    image: grafana/loki:3.7.6
    command: [-config.file=/etc/loki/burnish.yaml]
    ports: ["127.0.0.1:3100:3100"]
    volumes:
      - ./loki.yaml:/etc/loki/burnish.yaml:ro
      - loki:/loki

  grafana:
    image: grafana/grafana:13.1.3
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      # The least role that may use Explore.
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/burnish.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/burnish.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/burnish.yaml:ro
      - ./grafana/burnish.json:/etc/grafana/dashboards/burnish.json:ro

volumes:
  prometheus:
  seaweedfs:
  tempo:
  loki:
