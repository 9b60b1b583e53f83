"""Carries messages between stages: Kafka in a cluster, a hand-over in process. Touches no store."""
