"""What stands between a proposal and an effect: bounds, evidence, `needs_approval`, and the signed grant.

The gate and the executor share it. It reads facts and nothing else.
"""
