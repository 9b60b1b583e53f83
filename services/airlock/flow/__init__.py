"""The message that travels the pipeline, with its statuses and reasons. No I/O."""
