"""Messages: the search, one message's story, and what an operator can do about it."""
