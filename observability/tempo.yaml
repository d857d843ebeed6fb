server:
  http_listen_port: 3200

distributor:
  # The default, 2 KB, cuts a run's messages, and `burnish check traces` could not read them.
  max_attribute_bytes: 1048576
  receivers:
    otlp:
      protocols:
        http:
          endpoint: 0.0.0.0:4318

storage:
  trace:
    backend: s3
    s3:
      endpoint: seaweedfs:8333
      bucket: tempo
      access_key: tempo
      secret_key: not-a-secret
      forcepathstyle: true
      insecure: true
    wal:
      path: /var/tempo/wal

usage_report:
  reporting_enabled: false
