"""A user's own spectrum or limit curve, from a text table."""

from pathlib import Path

from jaxpta.astro.observations import MAX_BINS, MeasuredSpectrum, Observation, UpperLimit
from jaxpta.astro.physics import LN10
from jaxpta.data.tables import read_columns
from jaxpta.errors import InputError, naming
from jaxpta.files import PathLike

_FREQUENCIES = {"frequency_hz": 1.0, "frequency_nhz": 1e-9}
_LAYOUT = "a header with frequency_hz or frequency_nhz, and either h_c and error_dex, or h_c_limit"


def read_observation(path: PathLike, drop_span_yr: float | None = None) -> Observation:
    """A table of `frequency_hz` or `frequency_nhz`, with `h_c` and `error_dex`, or `h_c_limit`.

    A spectrum needs `drop_span_yr`, the span that it was measured over; 0 leaves the drop out.
    """
    path = Path(path).expanduser()
    wanted = *_FREQUENCIES, "h_c", "error_dex", "h_c_limit"
    columns = read_columns(path, wanted, _LAYOUT, MAX_BINS)
    if not (frequency := next((name for name in _FREQUENCIES if name in columns), "")):
        raise InputError(f"{path} needs {_LAYOUT}.")
    frequencies = columns.pop(frequency) * _FREQUENCIES[frequency]
    observation: Observation
    if columns.keys() == {"h_c_limit"}:
        if drop_span_yr:
            raise InputError(
                f"{path} is a limit curve, whose model has no drop: leave out the span."
            )
        observation = UpperLimit(frequencies, columns["h_c_limit"])
    elif columns.keys() == {"h_c", "error_dex"}:
        if drop_span_yr is None:
            raise InputError(
                f"{path} is a spectrum: give the years of data behind it as --span (drop_span_yr "
                "in Python), which sets the high-frequency drop. 0 leaves the drop out."
            )
        errors = LN10 * columns["error_dex"]
        observation = MeasuredSpectrum(frequencies, columns["h_c"], errors, drop_span_yr or None)
    else:
        raise InputError(f"{path} needs {_LAYOUT}. It has {', '.join([frequency, *columns])}.")
    with naming(path):
        return observation.checked()
