"""Prints the OpenAPI document."""

import json

from airlock.console.routes import description

if __name__ == "__main__":
    print(json.dumps(description(), indent=1))
