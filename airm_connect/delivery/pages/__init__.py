"""The pages of the manual that are generated from the source. `python -m airm_connect.cli.generate` writes them."""
