"""A module or package for each part, with all that is particular to it. `registry` lists them."""
