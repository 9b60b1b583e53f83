"""Model providers: the local classifier, users' own functions, and language models behind their APIs.

They may reach model endpoints, download weights and write their own cache. They see no private field.
"""
