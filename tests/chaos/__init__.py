"""Everything that can fail does, on a schedule, and a checker that shares no code with Airlock reads what is left."""
