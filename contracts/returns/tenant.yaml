# A made-up returns desk. `sqlite3 depot.db < depot.sql` makes its database.
databases:
  depot: sqlite:///depot.db
