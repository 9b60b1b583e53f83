apiVersion: apps/v1
kind: Deployment
metadata: {name: every-service}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/part-of: airlock}}
          matchLabelKeys: [app]
      containers:
        - name: airlock
          ports: [{name: http, containerPort: 8700}, {name: metrics, containerPort: 8701}]
          env: [{name: AIRLOCK_METRICS_PORT, value: "8701"}]
          # The port answers once every tenant's contracts are compiled.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 60}
          # An outage of Kafka or a database ends readiness alone, since a restart would not help.
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
