"""What `airm-connect init` makes: a project, and a stack in it."""
