"""Every fit of Chen, Sesana & Conselice (2019), and the paper's figures and tables from them."""

from pathlib import Path

from jaxpta.errors import InputError
from jaxpta.files import atomic, require_writable
from jaxpta.pipelines.astrophysics import fit_astro
from jaxpta.results import AstroFit, open_result
from jaxpta.results.astro_paper import FIGURES, FITS, figure, tables
from jaxpta.results.storage import paths_in
from jaxpta.running import Progress, silent


def reproduce(
    folder: Path, seed: int = 0, overwrite: bool = False, progress: Progress = silent
) -> dict[str, AstroFit]:
    """Each fit gets a folder of its own, so a killed run resumes. If one of them does not converge,
    no figure or table is written."""
    paths = [*(folder / f"figure-{number:02d}.png" for number in FIGURES), folder / "tables.md"]
    require_writable(paths, overwrite)
    fits = {}
    for done, (name, (case, prior)) in enumerate(FITS.items()):
        progress("Fits", done / len(FITS))
        if overwrite or not paths_in(folder / name)[-1].exists():
            fit_astro(case, prior, seed, progress=progress).save(folder / name, overwrite)
        fit, wanted = open_result(folder / name), {"case": case, "prior": prior, "seed": seed}
        if not isinstance(fit, AstroFit) or not wanted.items() <= fit.settings.items():
            raise InputError(
                f"{folder / name} holds another analysis. Replace it with --overwrite."
            )
        fits[name] = fit
    progress("Fits", 1.0)
    if all(fit.converged for fit in fits.values()):
        with atomic(paths, overwrite) as drafts:
            for number, draft in zip(FIGURES, drafts, strict=False):
                figure(number, fits).savefig(draft, format="png", dpi=110)
                progress("Figures", number / len(FIGURES))
            drafts[-1].write_text(tables(fits), encoding="utf-8")
    return fits
