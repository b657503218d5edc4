"""The delays that circular binaries give a pulsar: an Earth term, less a pulsar term."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta import sky
from jaxpta.astro import cosmology
from jaxpta.elementary import log
from jaxpta.simulate import sinusoids
from jaxpta.simulate.population import Population

# A binary is followed through its chirp if a steady wave would miss this share of the sky's delays.
_CHIRP_ERROR = 1e-3
_SOURCES, _CHIRPS, _TIMES = 4096, 8, 512


class Waves(NamedTuple):
    """Binaries along the last axis, at time 0. `plus` and `cross` are amplitudes of delay."""

    frames: Float[Any, "3 3 source"]
    frequency: Any
    lifetime: Any
    plus: Any
    cross: Any
    cosine: Any
    sine: Any

    @classmethod
    def of(cls, p: Population) -> Waves:
        frames = sky.wave_frames(p.ascension, p.declination, p.polarisation)
        lifetime = cosmology.time_to_merger(p.chirp_mass * (1 + p.redshift), p.frequency)
        plus, cross = np.array(p.polarised) / (2 * np.pi * p.frequency)
        return cls(frames, p.frequency, lifetime, plus, cross, np.cos(p.phase), np.sin(p.phase))

    def chirping(self, span: float) -> np.ndarray:
        """Which binaries change their frequency too much within `span` to pass for steady."""
        share, sizes = span / 2 / self.lifetime, np.hypot(self.plus, self.cross)
        errors = np.minimum(share * (3 / 16 * np.pi * self.frequency * span + 1 / 8), 1)
        return errors * sizes > _CHIRP_ERROR * np.linalg.norm(sizes)

    def _chunks(self, chosen: np.ndarray, size: int) -> list[Waves]:
        """The last is filled up with silent binaries."""
        rows, chunks = np.flatnonzero(chosen), []
        for start in range(0, len(rows), size):
            real = np.arange(size) < len(part := rows[start : start + size])
            chunk = Waves(*(field[..., np.resize(part, size)] for field in self))
            chunks.append(chunk._replace(plus=real * chunk.plus, cross=real * chunk.cross))
        return jax.device_put(chunks)

    def split(self, chirping: np.ndarray) -> tuple[list[Waves], list[Waves]]:
        """Chunks for `steady_moments`, and for `chirps`."""
        return self._chunks(~chirping, _SOURCES), self._chunks(chirping, _CHIRPS)

    def earth_term(self, position: Array) -> tuple[Array, Array, Array]:
        """The two parts of its complex amplitude, and `1 - cos` of the pulsar's angle from each."""
        to_plus, to_cross, lag = sky.antenna_patterns(self.frames, position)
        # Minus the integral of the strain that the pulses meet.
        a, b = to_plus * self.plus, to_cross * self.cross
        return b * self.cosine - a * self.sine, a * self.cosine + b * self.sine, lag

    def earlier(self, real: Array, imaginary: Array, ago: Array) -> tuple[Array, Array, Array]:
        """A term as it was `ago` seconds before, and its frequency then. A merger ends it."""
        share = jnp.maximum(ago / self.lifetime, -1 + 1e-15)
        series = share * (1 - share * (1 / 2 - share / 3))
        youth = jnp.where(jnp.abs(share) < 1e-4, series, log(1 + share))
        behind = 16 / 5 * jnp.pi * self.frequency * self.lifetime * jnp.expm1(5 / 8 * youth)
        size = jnp.where(ago > -self.lifetime, jnp.exp(youth / 8), 0.0)
        cosine, sine = size * jnp.cos(behind), size * jnp.sin(behind)
        slower = self.frequency * jnp.exp(-3 / 8 * youth)
        return real * cosine + imaginary * sine, imaginary * cosine - real * sine, slower


@partial(jax.jit, static_argnames="cells")
def steady_moments(
    waves: Waves, position: Array, distance: Array, width: Array, cells: int
) -> Float[Array, "cell 2 term"]:
    """Both terms as sinusoids, on a grid whose cells are `width` Hz apart. `distance` is in s."""
    real, imaginary, lag = waves.earth_term(position)
    moments = jnp.zeros((cells, 2, sinusoids.TERMS))
    moments = sinusoids.add_moments(moments, waves.frequency / width, real, imaginary)
    real, imaginary, slower = waves.earlier(-real, -imaginary, distance * lag)
    return sinusoids.add_moments(moments, slower / width, real, imaginary)


@jax.jit
def _chirps(waves: Waves, position: Array, distance: Array, times: Array) -> Array:
    real, imaginary, lag = waves.earth_term(position)
    ago = jnp.stack([0 * lag, distance * lag])[:, None] - times[:, None]
    earth, pulsar = waves.earlier(real, imaginary, ago)[0]
    return (earth - pulsar).sum(-1)


def chirps(waves: Waves, position: np.ndarray, distance: float, times: np.ndarray) -> np.ndarray:
    """Both terms at each time, with each binary's frequency and phase as they are then."""
    blocks = np.resize(times, (-(-len(times) // _TIMES), _TIMES))
    return np.concatenate([_chirps(waves, position, distance, t) for t in blocks])[: len(times)]
