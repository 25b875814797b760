"""A Pulumi project and its stacks: reading them, making them, and running many."""
