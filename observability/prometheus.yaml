global:
  # Short, because a command is. BURNISH_METRICS_HOLD must be longer.
  scrape_interval: 5s

scrape_configs:
  - job_name: burnish
    static_configs:
      # Burnish's commands, and an agent that runs by itself.
      - targets: ["host.docker.internal:9464", "host.docker.internal:9465"]
