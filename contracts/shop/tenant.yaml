# A made-up shop. `sqlite3 shop.db < shop.sql` makes its database.
models:
  local: {provider: classifier, model: Xenova/all-MiniLM-L6-v2}

reviews: {per_day: 50, usd_each: 0.8}

databases:
  shop: sqlite:///shop.db
