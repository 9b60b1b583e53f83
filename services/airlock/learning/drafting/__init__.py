"""Has a model write a contract or a workflow, for a person to read. Nothing here is stored or applied."""
