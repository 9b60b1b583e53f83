# Put in the addresses of your OpenID provider. Leave them narrow: the console can read the whole log.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: openid}
spec:
  podSelector: {matchLabels: {app: console}}
  policyTypes: [Egress]
  egress:
    - to: [{ipBlock: {cidr: 192.0.2.0/24}}]
      ports: [{port: 443}]
