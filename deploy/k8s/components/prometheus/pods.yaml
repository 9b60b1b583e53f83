apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: airlock}
spec:
  selector: {matchLabels: {app.kubernetes.io/part-of: airlock}}
  podMetricsEndpoints: [{port: metrics, path: /metrics, interval: 15s}]
