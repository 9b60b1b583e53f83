"""What operators do in an incident: breakers, revisions, and waiting flows in bulk. Touches the store."""
