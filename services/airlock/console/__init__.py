"""The operations that people and publishers ask for, and the HTTP API in front of them.

Touches the store and the log. Routes hold no logic of their own.
"""
