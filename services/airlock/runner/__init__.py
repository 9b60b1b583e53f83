"""The batch loop that every stage shares: commit order, back-off, dead letters, shutdown and liveness.

Touches the bus and the store on a stage's behalf, and knows nothing of what any stage decides.
"""
