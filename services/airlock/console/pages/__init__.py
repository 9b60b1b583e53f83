"""The pages, rendered on the server. They run no script and load nothing."""

from airlock.console.pages import decisions, oversight, reviews, rules, signing_in

PAGES = (signing_in.router, oversight.router, reviews.router, decisions.router, rules.router)
