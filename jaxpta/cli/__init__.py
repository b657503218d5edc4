"""The `jaxpta` command."""

import os
import sys
import warnings
from collections.abc import Collection
from importlib import import_module

import jax
import platformdirs
import typer

from jaxpta.errors import InputError

BAD_INPUT = 2

# Each command's module and summary.
_COMMANDS = {
    "detect": (
        "detection",
        "Bayes factors, the posterior of the common process, and a p-value from sky scrambles.",
    ),
    "significance": (
        "significance",
        "Every null distribution of a stored detection, without sampling again. It resumes.",
    ),
    "info": (
        "info",
        "What jaxpta reads from the data: a row for each pulsar, and plots of residuals and sky.",
    ),
    "noise": ("noise", "Fit each pulsar's white, red and DM noise, and write a noise dictionary."),
    "compress": ("compression", "Reduce TOAs to a small file that `detect` reads."),
    "simulate": (
        "skies",
        "Timing data with a sky of black-hole binaries, as feather files that `detect` reads.",
    ),
    "study": (
        "skies",
        "Bayes factors of black-hole skies and their isotropic twins, over a grid. It resumes.",
    ),
    "study-paper": ("skies", "The twelve figures of Cornish & Sampson (2016)."),
    "astro": (
        "astrophysics",
        "The posterior and evidence of the 18-parameter model of black-hole binaries.",
    ),
    "astro-paper": (
        "astrophysics",
        "The figures and tables of Chen, Sesana & Conselice (2019), from ten fits.",
    ),
}


def application(ready: Collection[str] = _COMMANDS) -> typer.Typer:
    """Commands that are not `ready` are only listed, which spares `--help` their imports."""
    app = typer.Typer(
        help="Search pulsar timing data for a gravitational-wave background, and interpret it.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for name, (module, summary) in _COMMANDS.items():
        if name in ready:
            function = getattr(import_module(f"jaxpta.cli.{module}"), name.replace("-", "_"))
            app.command(name, help=summary)(function)
        else:
            app.command(name, help=summary)(lambda: None)
    return app


def main() -> None:
    """Run a command. Bad input ends it with a message and no traceback."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxpta"))
    # By default JAX keeps only what took a second to compile, and most of our programs take less.
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        application(ready=sys.argv[1:])()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
