# An installation with one tenant. Copy this folder, and put in your image, your settings and your tenants.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: airlock

resources: [../base]

components: [] # any folder in ../components, such as ../components/certificates

images:
  - {name: airlock, newName: registry.example.com/airlock, newTag: 0.2.0}

configMapGenerator:
  - name: settings
    behavior: merge
    literals: [AIRLOCK_LOG_LEVEL=info]
  - name: tenant-acme
    files: [contracts/acme/support.yaml]

patches:
  - path: tenants.yaml
