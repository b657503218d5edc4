"""Every fit of Chen, Sesana & Conselice (2019), and the paper's figures and tables from them."""

from pathlib import Path

from jaxpta.errors import InputError
from jaxpta.files import atomic, require_writable
from jaxpta.pipelines.astrophysics import fit_astro
from jaxpta.results import AstroFit, open_result
from jaxpta.results.astro_paper import FIGURES, FITS, figure, tables
from jaxpta.results.paper_files import paper_paths, write_paper
from jaxpta.results.storage import paths_in
from jaxpta.running import Progress, silent


def reproduce(
    folder: Path, seed: int = 0, overwrite: bool = False, progress: Progress = silent
) -> dict[str, AstroFit]:
    """Each fit gets a folder of its own, so a killed run resumes. One that does not converge
    gets three times the draws; if it still fails, no figure or table is written."""
    paths = paper_paths(folder, FIGURES)
    require_writable(paths, overwrite)
    for path in paths:  # they must not outlive the fits that they show
        path.unlink(missing_ok=True)
    fits = {}
    for done, (name, (case, prior)) in enumerate(FITS.items()):
        progress("Fits", done / len(FITS))
        place = folder / name
        if overwrite or not paths_in(place)[-1].exists():
            fit_astro(case, prior, seed, progress=progress).save(place, overwrite)
        wanted = {"case": case, "prior": prior, "seed": seed, "ranges": {}, "replaced": []}
        fit = open_result(place)
        if not isinstance(fit, AstroFit) or not wanted.items() <= fit.settings.items():
            raise InputError(f"{place} holds another analysis. Replace it with --overwrite.")
        if not fit.converged:
            longer = 3 * fit.settings["max_draws"]
            fit = fit_astro(case, prior, seed, max_draws=longer, progress=progress)
            fit.save(place, overwrite=True)
        fits[name] = fit
    progress("Fits", 1.0)
    if all(fit.converged for fit in fits.values()):
        with atomic(paths, overwrite) as drafts:
            write_paper(drafts, FIGURES, lambda n: figure(n, fits), tables(fits), 110, progress)
    return fits
