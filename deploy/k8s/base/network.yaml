# What no policy here allows is refused. Egress goes by port, since only you know the addresses: narrow it with `to`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: every-pod}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {airlock-scraper: "true"}}}]
      ports: [{port: metrics}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 9092, endPort: 9096}, {port: 9098}] # Kafka; the last is MSK's port for IAM
    - ports: [{port: 5432}] # the store
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: log}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [monitor, console, migrate]}]
  policyTypes: [Egress]
  egress:
    - ports: [{port: 8123}, {port: 8443}]
---
# Schema registries, facts' APIs, models, actions' targets and alerts' destinations.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: https}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [intake, router, proposer, gate, executor]}]
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: console}
spec:
  podSelector: {matchLabels: {app: console}}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {airlock-client: "true"}}}]
      ports: [{port: http}]
