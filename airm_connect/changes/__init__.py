"""A plan against a cluster. `change_set.ChangeSet` gives the pending changes, the drift and the harm."""
