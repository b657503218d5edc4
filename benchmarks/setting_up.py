"""From a release's files to a model, beside the peers: `python -m benchmarks.setting_up`.

The 36 NANOGrav pulsars of the test data, and EPTA DR2. enterprise puts its work off until the first
call, so that call counts as set-up. The compilation of jaxpta and discovery is in `likelihood`.
"""

import jaxpta
from benchmarks import peers
from benchmarks.harness import DATA, against_the_best, show, side_by_side


def compare(title: str, release: str, convention: str | None, rivals: dict) -> list[str]:
    files = sorted((DATA / "data" / release).glob("*.feather"))

    def ours(_: int) -> jaxpta.Model:
        return jaxpta.Model(jaxpta.load(files, convention=convention), [jaxpta.Process("curn")])

    span, calls = jaxpta.load(files).span, {"jaxpta": ours}
    point = {name: 3.0 if "gamma" in name else -14.0 for name in ours(0).names}
    for name, rival in rivals.items():
        try:
            rival(files, span, point)
            calls[name] = lambda _, rival=rival: rival(files, span, point)
        except ImportError as error:
            print(f"Without {name}: {error}")
    times = side_by_side(calls, seconds=0.1, rounds=3)
    cells = [
        f"{times[n]:.2f}" if n in times else "-" for n in ("jaxpta", "discovery", "enterprise")
    ]
    return [title, *cells, against_the_best(f"Set-up, {title}", times)]


if __name__ == "__main__":
    nanograv = {
        "discovery": lambda files, span, _: peers.discovery_likelihood(files, span, "curn"),
        "enterprise": lambda files, span, p: peers.enterprise_likelihood(files, span, "curn")(p),
    }
    epta = {"enterprise": lambda files, span, p: peers.enterprise_epta(files, span, "curn")[0](p)}
    rows = [
        compare("NANOGrav, 36 pulsars", "ng15", None, nanograv),
        compare("EPTA DR2", "epta_dr2", "temponest", epta),
    ]
    columns = ["Release", "jaxpta (s)", "discovery (s)", "enterprise (s)", "Against the best"]
    show("Reading and compressing", columns, rows)
