# A drain takes one pod of each service at a time. Unready pods may go, or a broker's outage would block every drain.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: intake}
spec: {selector: {matchLabels: {app: intake}}, maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: router}
spec: {selector: {matchLabels: {app: router}}, maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: proposer}
spec: {selector: {matchLabels: {app: proposer}}, maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gate}
spec: {selector: {matchLabels: {app: gate}}, maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: executor}
spec: {selector: {matchLabels: {app: executor}}, maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: monitor}
spec: {selector: {matchLabels: {app: monitor}}, maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: console}
spec: {selector: {matchLabels: {app: console}}, maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
