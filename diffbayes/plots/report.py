"""A fit as HTML: a self-contained report, and a short form for notebooks."""

import os
import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from threading import Lock
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from diffbayes.plots import evidence, findings
from diffbayes.plots.curves import plot_fit
from diffbayes.plots.recipe import fit_call
from diffbayes.plots.residuals import plot_check
from diffbayes.results.posterior import Posterior
from diffbayes.results.residual_tests import SIGNIFICANT
from diffbayes.results.tables import describe
from diffbayes.results.verdict import Verdict
from diffbayes.runtime import numerics
from diffbayes.saving import replacing

_TEMPLATES = Environment(
    loader=PackageLoader("diffbayes.plots"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Text stays text, for the browser to set in any script. The salt makes the file repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "diffbayes"}
# A layout engine would double the time that a figure takes.
_MARGINS = {"left": 0.11, "right": 0.97, "bottom": 0.1, "top": 0.93, "wspace": 0.32, "hspace": 0.4}
# Matplotlib's settings are shared between threads.
_DRAWING = Lock()


@numerics()
def write_report(posterior: Posterior, verdict: Verdict, path: str | os.PathLike[str]) -> None:
    """One HTML file that needs no other, with the verdicts first."""
    curves = ["drift", "sigma2", "density", "free_energy"]
    if evidence.is_biased(posterior):
        curves = ["free_energy", "diffusivity", "density", "drift"]
    page = _render(
        "report.html",
        posterior,
        verdict,
        curve_image=_image(lambda axes: plot_fit(posterior, axes, curves=curves)),
        check_image=_image(lambda axes: plot_check(verdict, axes)),
        curves=findings.curve_table(posterior, 9),
        wells=findings.well_table(posterior),
        timescales=findings.timescale_rows(posterior),
        measures=findings.diagnostic_rows(posterior),
        significant=SIGNIFICANT,
        call=fit_call(posterior),
        version=posterior.draws.version,
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


@numerics()
def notebook_html(posterior: Posterior, verdict: Verdict) -> str:
    """The verdicts and a few values of each curve, in the notebook's own colours."""
    return _render("notebook.html", posterior, verdict, curves=findings.curve_table(posterior, 5))


def _render(template: str, posterior: Posterior, verdict: Verdict, **content: Any) -> str:
    return _TEMPLATES.get_template(template).render(
        fit=posterior,
        verdict=verdict,
        description=describe(posterior),
        biased=evidence.is_biased(posterior),
        lower_bound=not posterior.diagnostics.sigma2_identified,
        noise=findings.noise_row(posterior),
        level=f"{findings.PROBABILITY:.0%}",
        **content,
    )


def _image(draw: Callable[[Any], Figure]) -> str:
    """Four panels as a data URL. The figure is never known to pyplot."""
    stream = BytesIO()
    with _DRAWING, matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        axes = Figure(figsize=(9, 6.4)).subplots(2, 2, gridspec_kw=_MARGINS)
        draw(axes).savefig(stream, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(stream.getvalue()).decode()
