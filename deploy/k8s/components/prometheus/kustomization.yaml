# For the Prometheus operator. Add the labels by which your Prometheus selects monitors and rules.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [pods.yaml, rules.yaml]
