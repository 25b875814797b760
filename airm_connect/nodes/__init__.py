"""`nodes`: the state of each GPU node, and who holds its GPUs. Nothing here changes a cluster."""
