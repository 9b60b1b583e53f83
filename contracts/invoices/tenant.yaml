# A made-up accounts office. `sqlite3 books.db < books.sql` makes its database.
models:
  llm: {provider: openai, base_url: "${MODEL_URL}", model: "${MODEL}"}

databases:
  books: sqlite:///books.db
