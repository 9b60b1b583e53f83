# A threshold is for each replica. Slow work leaves its partition at once, so it shows as waiting work and not as lag.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: intake}
spec:
  scaleTargetRef: {name: intake}
  triggers:
    - type: prometheus
      name: lag
      metadata:
        query: sum(airlock_consumer_lag{stage="intake"})
        threshold: "5000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: router}
spec:
  scaleTargetRef: {name: router}
  triggers:
    - type: prometheus
      name: lag
      metadata:
        query: sum(airlock_consumer_lag{stage="router"})
        threshold: "5000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: proposer}
spec:
  scaleTargetRef: {name: proposer}
  triggers:
    - type: prometheus
      name: lag
      metadata:
        query: sum(airlock_consumer_lag{stage="proposer"})
        threshold: "5000"
    - type: prometheus
      name: waiting
      metadata:
        query: sum(max by (tenant) (airlock_waiting{queue="model"}))
        threshold: "1000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: gate}
spec:
  scaleTargetRef: {name: gate}
  triggers:
    - type: prometheus
      name: lag
      metadata:
        query: sum(airlock_consumer_lag{stage="gate"})
        threshold: "5000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: executor}
spec:
  scaleTargetRef: {name: executor}
  triggers:
    - type: prometheus
      name: lag
      metadata:
        query: sum(airlock_consumer_lag{stage="executor"})
        threshold: "5000"
    - type: prometheus
      name: waiting
      metadata:
        query: sum(max by (tenant) (airlock_waiting{queue="action"}))
        threshold: "1000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: monitor}
spec:
  scaleTargetRef: {name: monitor}
  triggers:
    - type: prometheus
      name: lag
      metadata:
        query: sum(airlock_consumer_lag{stage="monitor"})
        threshold: "5000"
