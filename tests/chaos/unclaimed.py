"""`airlock`, with executors that act on any grant without claiming it. The checker must notice."""

from airlock.cli import main
from airlock.store import claims, waiting

if __name__ == "__main__":
    claims.claim = lambda transaction, granted, now: (list(granted), [])
    waiting.rewrite = lambda transaction, claimed: None  # which is how a slow action's claim is kept
    main()
