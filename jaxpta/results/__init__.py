"""Result objects, their files, their plots and the report."""

import lazy_loader

# A command imports only what it uses. The names are in `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
