apiVersion: 1
providers:
  - {name: airlock, type: file, options: {path: /etc/grafana/dashboards}}
