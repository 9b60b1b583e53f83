# What sets each service apart: above all, its Secrets. every-pod.yaml and every-service.yaml add the rest.
apiVersion: apps/v1
kind: Deployment
metadata: {name: intake}
spec:
  selector: {matchLabels: {app: intake}}
  template:
    metadata: {labels: {app: intake}}
    spec:
      containers:
        - name: airlock
          args: [serve, intake]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: sources, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: router}
spec:
  selector: {matchLabels: {app: router}}
  template:
    metadata: {labels: {app: router}}
    spec:
      containers:
        - name: airlock
          args: [serve, router]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: facts, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: proposer}
spec:
  selector: {matchLabels: {app: proposer}}
  template:
    metadata: {labels: {app: proposer}}
    spec:
      containers:
        - name: airlock
          args: [serve, proposer]
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}} # room for a classifier
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: facts, optional: true}
            - secretRef: {name: models, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gate}
spec:
  selector: {matchLabels: {app: gate}}
  template:
    metadata: {labels: {app: gate}}
    spec:
      containers:
        - name: airlock
          args: [serve, gate]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: grants}
            - secretRef: {name: facts, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: executor}
spec:
  selector: {matchLabels: {app: executor}}
  template:
    metadata: {labels: {app: executor}}
    spec:
      containers:
        - name: airlock
          args: [serve, executor]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: grants}
            - secretRef: {name: facts, optional: true}
            - secretRef: {name: actions, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: monitor}
spec:
  selector: {matchLabels: {app: monitor}}
  template:
    metadata: {labels: {app: monitor}}
    spec:
      containers:
        - name: airlock
          args: [serve, monitor]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: log}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: console}
spec:
  selector: {matchLabels: {app: console}}
  template:
    metadata: {labels: {app: console}}
    spec:
      containers:
        - name: airlock
          args: [serve, console]
          # Go on answering until the ingress has stopped sending.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          resources: {requests: {cpu: 350m, memory: 512Mi}, limits: {memory: 2Gi}} # room for learning
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: cluster}
            - secretRef: {name: log}
            - secretRef: {name: console}
            - secretRef: {name: facts, optional: true} # for a job's query
          env:
            # Believe the proxy when it says that a request came over TLS, so that the session cookie is marked Secure.
            - {name: FORWARDED_ALLOW_IPS, value: "*"}
---
apiVersion: v1
kind: Service
metadata: {name: console}
spec:
  selector: {app: console}
  ports: [{name: http, port: 8700, targetPort: http}]
