"""Loading, checking and compiling contracts, with their expressions and phrases.

Reads contract files and, when asked for a secret, the environment. It reaches no database or model.
"""
