"""Asks the contract's rules in order; the first match proposes. Takes the steps of workflows.

Reads facts and tools, and sends held flows on again.
"""
