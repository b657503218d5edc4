"""The design of a study, from its TOML file."""

from jaxpta.simulate.design.arrays import WeeklyArray
from jaxpta.simulate.design.grid import KINDS, MAX_DRAWS, Cell, Design
from jaxpta.simulate.design.skies import Sky

__all__ = ["KINDS", "MAX_DRAWS", "Cell", "Design", "Sky", "WeeklyArray"]
