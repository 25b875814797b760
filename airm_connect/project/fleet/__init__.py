"""Many stacks of one project at once."""
