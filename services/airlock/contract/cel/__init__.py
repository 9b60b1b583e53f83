"""Expressions: CEL, checked at load against the declared fields, with error as a third outcome."""
