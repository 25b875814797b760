"""A live cluster: the connection, and what can be read from it."""
