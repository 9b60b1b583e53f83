"""Needing the model less: mining rules, their life, replay, evaluation and reports. It causes no effect."""
