# An example: what is critical pages at once, and the rest becomes a ticket. Put in your own receivers.
route:
  receiver: tickets
  group_by: [alertname, tenant]
  routes:
    - matchers: [severity="critical"]
      receiver: pager
      group_by: [alertname, tenant, agent]
      group_wait: 0s
      group_interval: 30s
      repeat_interval: 1h

inhibit_rules:
  # Flows wait while an agent is stopped. That is no further news.
  - source_matchers: [alertname=~"AirlockBreakerOpen|AirlockMonitorsUnavailable"]
    target_matchers: [alertname="AirlockFlowsHeld"]
    equal: [tenant]

receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/pager
        send_resolved: true
  - name: tickets
    webhook_configs:
      - url: http://127.0.0.1:5001/tickets
        send_resolved: true
