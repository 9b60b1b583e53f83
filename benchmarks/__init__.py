"""Measurements. They are run by hand, and docs/performance.md holds their figures."""
