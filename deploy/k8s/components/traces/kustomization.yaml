# For OpenTelemetry spans. Name the collector too, with OTEL_EXPORTER_OTLP_ENDPOINT in the ConfigMap `settings`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [network.yaml]
