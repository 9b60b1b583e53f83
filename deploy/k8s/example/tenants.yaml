# One volume for each tenant. The name of its folder is the tenant's.
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    spec:
      containers:
        - name: airlock
          volumeMounts:
            - {name: acme, mountPath: /airlock/contracts/acme, readOnly: true}
      volumes:
        - {name: acme, configMap: {name: tenant-acme}}
