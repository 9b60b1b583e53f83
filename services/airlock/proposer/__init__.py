"""Gets proposals from models, within budgets. It holds no authority: it cannot grant, claim or act.

The only service that reaches model endpoints. It also reads facts, for the prompt.
"""
