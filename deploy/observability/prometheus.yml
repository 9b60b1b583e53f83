global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: airlock
    static_configs:
      - targets: ["127.0.0.1:8701"] # the --metrics-port of each `airlock serve`
