global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: airlock
    dns_sd_configs: # finds every replica of a service that has been scaled
      - names: [intake, router, proposer, gate, executor, monitor, console]
        type: A
        port: 8701
