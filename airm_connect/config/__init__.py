"""The stack's config, as frozen models. `__init__.pyi` lists the public names."""

import lazy_loader

# On first use, since the models take a fifth of a second to load, and Helm's post-renderer needs none of them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
