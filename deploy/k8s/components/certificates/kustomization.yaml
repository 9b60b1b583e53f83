# Mounts Secrets of certificates and keys as /tls/NAME, each only in the pods that hold the Secret NAME.
# They are whole folders, since Kubernetes does not renew a file that is mounted with subPath.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: Deployment|Job}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: cluster-tls, secret: {secretName: cluster-tls, optional: true, defaultMode: 288}} # 0440
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: cluster-tls, mountPath: /tls/cluster, readOnly: true}
  - target: {kind: Deployment, name: intake}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: sources-tls, secret: {secretName: sources-tls, optional: true, defaultMode: 288}} # 0440
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: sources-tls, mountPath: /tls/sources, readOnly: true}
  - target: {kind: Deployment, name: router|proposer|gate|executor|console}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: facts-tls, secret: {secretName: facts-tls, optional: true, defaultMode: 288}} # 0440
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: facts-tls, mountPath: /tls/facts, readOnly: true}
  - target: {kind: Deployment, name: proposer}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: models-tls, secret: {secretName: models-tls, optional: true, defaultMode: 288}} # 0440
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: models-tls, mountPath: /tls/models, readOnly: true}
  - target: {kind: Deployment, name: executor}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: actions-tls, secret: {secretName: actions-tls, optional: true, defaultMode: 288}} # 0440
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: actions-tls, mountPath: /tls/actions, readOnly: true}
