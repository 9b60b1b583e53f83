"""What operators do: breakers, revisions, flows in bulk, keys, retention and erasure. Touches the store and the log."""
