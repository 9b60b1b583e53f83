# Label the collector's namespace. Leave this narrow: the console can read the whole log.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: traces}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to: [{namespaceSelector: {matchLabels: {airlock-collector: "true"}}}]
      ports: [{port: 4317}, {port: 4318}] # OTLP over gRPC, and over HTTP
