"""Model providers. They read text and name an action; they may download weights and write their own cache."""
