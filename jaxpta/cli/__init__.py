"""The `jaxpta` command."""

import sys
import warnings

import jax
import platformdirs
import typer

from jaxpta.cli import astrophysics, detection, info, noise, significance, skies
from jaxpta.cli.output import BAD_INPUT
from jaxpta.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _() -> None:
    """Search pulsar timing data for a gravitational-wave background, and interpret it."""


app.command()(detection.detect)
app.command()(significance.significance)
app.command()(info.info)
app.command()(noise.noise)
app.command()(detection.compress)
app.command()(skies.simulate)
app.command()(skies.study)
app.command()(skies.study_paper)
app.command()(astrophysics.astro)
app.command()(astrophysics.astro_paper)


def main() -> None:
    """Run a command. Bad input ends it with a message and no traceback."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxpta"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
