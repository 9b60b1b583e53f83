# Creates or upgrades tables and topics, then applies the tenants that an overlay mounts in /airlock/contracts.
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  backoffLimit: 4
  template:
    metadata: {labels: {app: migrate}}
    spec:
      restartPolicy: Never
      containers:
        - name: airlock
          command: [sh, -c, airlock migrate && airlock apply contracts]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: log}
