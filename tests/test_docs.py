"""What the docs show and claim is so. Pages are found, not listed, so a new one is tested too."""

import ast
import inspect
import re
import shlex
import sys
import tomllib
from contextlib import nullcontext
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import numpyro
import pytest
import typer

import jaxpta
from jaxpta.cli import application
from jaxpta.data.model_file import read_model
from jaxpta.data.writing import write_pulsar
from jaxpta.results.base import Result
from jaxpta.simulate.design import Design
from tests.builders import make_pulsar, typical_values

ROOT = Path(__file__).parents[1]
PATHS = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PAGES = {name: path.read_text("utf-8") for name, path in PATHS.items()}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
LAYERS = [
    "data",
    "astro",
    "likelihood",
    "simulate",
    "inference",
    "significance",
    "results",
    "pipelines",
    "cli",
]


def blocks(page, *languages):
    return [text for language, text in FENCED.findall(PAGES[page]) if language in languages]


def sections(page, level):
    """The text under each heading of this level, down to the next that is as high."""
    pattern = rf"^{'#' * level} `?(.*?)`?\n(.*?)(?=^#{{1,{level}}} |\Z)"
    return dict(re.findall(pattern, FENCED.sub("", PAGES[page]), re.M | re.S))


def test_packages_import_only_from_rows_above():
    def row(name):
        return LAYERS.index(name) if name in LAYERS else -1

    for path in (ROOT / "jaxpta").rglob("*.py"):
        package = path.relative_to(ROOT / "jaxpta").parts[0].removesuffix(".py")
        for imported in re.findall(r"from jaxpta\.(\w+)", path.read_text()):
            assert package.startswith("__") or row(imported) <= row(package), path


def test_links_between_pages_lead_somewhere():
    broken = []
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
            target = PATHS[page].parent / (path or page)
            if not target.exists():
                broken.append((page, path))
            elif anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                if anchor not in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]:
                    broken.append((page, f"{path}#{anchor}"))
    assert not broken


def test_the_readme_leads_to_every_page_and_notebook():
    for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]:
        assert f"]({path.relative_to(ROOT).as_posix()})" in PAGES["README.md"], path


# Examples

# These neither sample nor compile much. Every other page's examples are slow tests.
QUICK = {"binned.md", "data.md", "model.md", "skies.md"}
PEERS = {"enterprise", "discovery"}


def check_astro(names):
    assert names.spectra.shape == (10, 20)
    assert names.slopes.f0 > 0
    assert not np.allclose(names.delayed, names.strain, rtol=0.01, atol=0)
    traced = numpyro.handlers.trace(numpyro.handlers.seed(names.with_a_measured_merger_time, 0))
    assert {"scores", "tau0", "strain", "simulations"} <= traced.get_trace().keys()


def check_binned(names):
    assert names.own.span == names.array.span


def check_data(names):
    assert jaxpta.load("small.npz").names == ("J1713+0747", "J1909-3744")
    assert jaxpta.compress(names.larger).misfits == ("",) * 3


def check_detect(names):
    assert names.low < names.injection["gw_log10_A"] < names.high
    assert Path("correlations.png").exists()
    assert names.louder.names == names.array.names


def check_migrating(names):
    points = [typical_values(names.model.pulsars, seed) for seed in range(3)]
    ours = np.array([names.model.log_likelihood(names.model.parameters(p)) for p in points])
    assert np.ptp(ours) > 1
    if hasattr(names, "pta"):
        assert sorted(names.pta.param_names) == sorted(names.model.names)
        assert np.ptp(ours - [names.pta.get_lnlikelihood(p) for p in points]) < 1e-6
    if hasattr(names, "likelihood"):
        assert np.ptp(ours - np.array([names.likelihood.logL(p) for p in points])) < 1e-6


def check_model(names):
    assert np.isfinite(names.gradient).all()
    assert names.model.names[-1] == "gw_log10_bend"


def check_noise(names):
    assert names.fitted[0].noise == names.fit.dictionary


def check_readme(names):
    assert names.result.significance.p_value < 0.01
    assert Path("results/first/report.html").exists()


def check_significance(names):
    assert names.p >= names.result.counted("simulations", "os_snr").p_value
    assert names.skies.exhausted
    assert jaxpta.open_result("run-nulls").counted("scrambles").count == 100


def check_skies(names):
    assert names.power.sum() == pytest.approx(names.few.power.sum(), rel=1e-9, abs=0)


def check_tempering(names):
    amplitudes = names.draws["gw_log10_A"]
    assert np.quantile(amplitudes, 0.02) < -14 < np.quantile(amplitudes, 0.98)
    assert abs(np.median(amplitudes) + 14) < 0.5


CHECKS = {
    "README.md": check_readme,
    "astro.md": check_astro,
    "binned.md": check_binned,
    "data.md": check_data,
    "detect.md": check_detect,
    "migrating.md": check_migrating,
    "model.md": check_model,
    "noise-analysis.md": check_noise,
    "significance.md": check_significance,
    "skies.md": check_skies,
    "tempering.md": check_tempering,
}


@pytest.fixture
def _data_folder(tmp_path, monkeypatch):
    """Examples run in a folder of their own, where `data` is a small release."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for index, name in enumerate(["J0030+0451", "J1713+0747", "J1909-3744"]):
        write_pulsar(make_pulsar(index, name=name), Path("data", f"{name}.feather"))


@pytest.fixture
def _slurm(cluster, monkeypatch):
    """dask-jobqueue, with the local cluster in Slurm's place."""
    jobs = SimpleNamespace(scheduler_address=cluster.scheduler_address, scale=lambda jobs: None)
    module = SimpleNamespace(SLURMCluster=lambda **_: nullcontext(jobs))
    monkeypatch.setitem(sys.modules, "dask_jobqueue", module)


@pytest.mark.usefixtures("_data_folder")
@pytest.mark.filterwarnings("error::jaxpta.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page in QUICK else pytest.mark.slow)
        for page in PAGES
        if blocks(page, "python")
    ],
)
def test_the_python_of_a_page_runs_from_top_to_bottom(page, request):
    names, missing = {"__name__": __name__.partition(".")[0]}, set()
    for block in blocks(page, "python"):
        imported = set(re.findall(r"^(?:from|import) (\w+)", block, re.M))
        if absent := {peer for peer in imported & PEERS if not find_spec(peer)}:
            missing |= absent
            continue
        if "dask_jobqueue" in imported:
            request.getfixturevalue("_slurm")
            block = block.replace("scrambles=1_000_000", "scrambles=100")
        exec(compile(block, page, "exec"), names)
    for name, value in names.items():
        if isinstance(value, Result | jaxpta.Tempered):
            assert value.converged, name
        elif isinstance(value, jax.Array) and value.dtype == float:
            assert np.isfinite(value).all(), name
    if page in CHECKS:
        CHECKS[page](SimpleNamespace(**names))
    if missing:
        pytest.skip(f"the examples ran, except those that need {' and '.join(sorted(missing))}")


def test_no_example_escapes_under_another_language():
    for page, text in PAGES.items():
        for language, block in FENCED.findall(text):
            assert language in ("python", "sh", "toml", "json", "text", ""), page
            assert language == "python" or not re.search(r"^import |\bjaxpta\.\w+\(", block, re.M)
    assert all(blocks(page, "python") for page in QUICK | CHECKS.keys())


def test_the_example_of_a_model_file_is_read():
    (text,) = blocks("noise.md", "toml")
    model = read_model(tomllib.loads(text))
    assert model.processes("J1713+0747")["dips"][0].mjd == 57514.02
    assert model.processes("J0613-0200")["dm_bins"] == 50


def test_the_example_of_a_study_is_read():
    (text,) = blocks("skies.md", "toml")
    assert Design.of(tomllib.loads(text)).shape == (1, 2, 2, 4, 10)


# The command line


@pytest.fixture(scope="module")
def commands():
    return typer.main.get_command(application()).commands


def command_lines(page):
    """The words after each `jaxpta`, and whether they stand in a block, as a whole command."""
    shell = "".join(blocks(page, "sh", "")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|/|-m |=\S* )jaxpta +(\S.*)", shell, re.M):
        yield shlex.split(line, comments=True), True
    for line in re.findall(r"`jaxpta\s+([^`]+)`", FENCED.sub("", PAGES[page])):
        yield shlex.split(line), False


def test_every_command_line_parses(commands):
    shown, faults = set(), []
    for page in PAGES:
        for (name, *arguments), is_whole in command_lines(page):
            if name == "--help":
                continue
            assert name in commands, (page, name)
            try:
                commands[name].make_context(name, [word for word in arguments if word != "--help"])
                shown.add(name)
            except Exception as error:
                # A sentence may name a command without its arguments. Their absence is found last.
                if is_whole or type(error).__name__ != "MissingParameter":
                    faults.append((page, name, arguments, repr(error)))
    assert not faults
    assert shown == commands.keys()


def options_in(text):
    return {
        option.replace("--no-", "--")
        for code in re.findall(r"`([^`]+)`", FENCED.sub("", text))
        for option in re.findall(r"--[a-z][a-z-]*", code)
    }


def test_each_command_is_listed_with_exactly_its_options_and_each_is_explained(commands):
    parts = sections("cli.md", 3)
    assert {name for name in parts if name.islower()} == commands.keys()
    shared = options_in(sections("cli.md", 2)["What all commands share"])
    for name, command in commands.items():
        text = parts[name]
        reading = parts["Reading data"] if "(#reading-data)" in text else ""
        real = {option for each in command.params for option in each.opts if option[0] == "-"}
        assert options_in(text + reading + parts["Output"]) == real, name
        for page in re.findall(r"\[Its page\]\(([\w.-]+)", text):
            assert real <= shared | options_in(PAGES[page]) | {"--common-bins", "--red-bins"}, name


def test_every_option_that_a_page_names_exists(commands):
    real = {option for c in commands.values() for each in c.params for option in each.opts}
    for page, text in PAGES.items():
        named = options_in(" ".join(re.findall(r"`--[a-z-]+(?: [^`]*)?`", text)))
        assert named <= real | {"--help"}, page


# The API


def api_rows():
    """Each row's module, name, brackets if it has any, and the page that it links to."""
    for module, text in sections("api.md", 2).items():
        for name, call, rest in re.findall(r"^\| `([\w.]+)(\(.*?\))?` \|(.*)", text, re.M):
            yield module, name, call, re.search(r"\]\(([\w-]+\.md)|$", rest)[1]


def test_the_api_page_has_every_public_name():
    listed = {(module, name.partition(".")[0]) for module, name, *_ in api_rows()}
    modules = {module for module, _ in listed}
    public = {
        (module, name)
        for module in modules
        for name in vars(import_module(module)).get("__all__", [])
    }
    # What `jaxpta` passes on from `simulate` is listed once, and a module has a section.
    public -= {("jaxpta", name) for name in jaxpta.simulate.__all__}
    public -= {tuple(module.rsplit(".", 1)) for module in modules}
    assert {("jaxpta", "detect"), ("jaxpta.astro", "case")} <= public <= listed
    assert set(jaxpta.simulate.__all__) <= set(jaxpta.__all__)


def test_the_calls_on_the_api_page_have_the_real_arguments_and_defaults():
    for module, name, call, page in api_rows():
        target = reduce(getattr, name.split("."), import_module(module))
        if not call:
            continue
        real = {k: p for k, p in inspect.signature(target).parameters.items() if k != "self"}
        shown = ast.parse("f" + re.sub(r"(, |(?<=\())\.\.\.\)$", ")", call), mode="eval").body
        required = [key for key, p in real.items() if p.default is p.empty]
        starred = [word.value.id for word in shown.keywords if not word.arg]
        assert [argument.id for argument in shown.args] + starred == [
            key for key in required if starred or real[key].kind != real[key].kind.VAR_KEYWORD
        ], name
        defaults = {word.arg: eval(ast.unparse(word.value)) for word in shown.keywords if word.arg}
        for key, value in defaults.items():
            assert key in real, (name, key)
            assert value is ... or value == real[key].default, (name, key)
        for key in real.keys() - {*required, *defaults}:
            assert re.search(r"[( ]\.\.\.\)$", call), (name, key)
            assert re.search(rf"`(--(no-)?)?{key.replace('_', '[_-]')}\b", PAGES[page]), (name, key)
