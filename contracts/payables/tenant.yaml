# A made-up office that pays its suppliers. `sqlite3 books.db < books.sql` makes its database.
databases:
  books: sqlite:///books.db
