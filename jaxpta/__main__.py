"""`python -m jaxpta` is the `jaxpta` command."""

from jaxpta.cli import main

main()
