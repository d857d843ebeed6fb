apiVersion: 1

providers:
  - name: Burnish
    type: file
    options:
      path: /etc/grafana/dashboards
