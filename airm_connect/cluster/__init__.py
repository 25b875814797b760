"""One cluster as airm-connect sees it: what runs there, who owns what, and the stack's marks."""
