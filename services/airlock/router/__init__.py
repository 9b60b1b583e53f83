"""Asks the contract's rules in order; the first match proposes. Reads facts, and sends held flows on again."""
