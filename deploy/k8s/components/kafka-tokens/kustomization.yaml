# For OAUTHBEARER and MSK's IAM sign-in, with which every pod needs tokens.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [network.yaml]
