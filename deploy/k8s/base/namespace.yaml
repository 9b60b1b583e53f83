apiVersion: v1
kind: Namespace
metadata:
  name: airlock
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # Enforcement refuses only pods. This tells whoever applies a Deployment whose pods would be refused.
    pod-security.kubernetes.io/warn: restricted
