"""The notebooks run at reduced size, and show what their prose says."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# Each runs as a last cell, among the notebook's own variables.
CLAIMS = {
    "1_first_fit": """
assert fit.diagnostics.ok and fit.check().ok
assert all(posterior < euler for posterior, euler in errors.values()), errors
assert np.abs(estimates[1] - euler_limits(truth, dt, centers)[1]).mean() < errors["sigma2"][1] / 4
""",
    "2_umbrella_windows": """
assert fit.diagnostics.ok
for draws, true in comparisons.values():
    assert abs(np.log(draws / true.item()).mean()) < 4 * np.log(draws).std()
water = windows[0].mean()
assert naive[0] < 0.85 * diffusivity(water)
assert abs(fit.diffusivity([water]).median().item() / diffusivity(water) - 1) < 0.25
""",
    "3_el_nino": """
assert "inertia" in monthly.check().causes and fit.check().ok
assert len(scores) == 59 and gains["climatology"].mean() > 0
assert abs(gains["linear"].mean()) < 2 * gains["linear"].sem()
""",
    "4_theorem": """
assert 3 < information[-2] / information[-1] < 5
assert (slopes["posterior"] < slopes["theory"]).all(), slopes
""",
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_claims_hold(path, monkeypatch):
    monkeypatch.setenv("DIFFBAYES_QUICK", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    NotebookClient(notebook, timeout=None).execute(cwd=path.parent)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2


def test_notebooks_are_kept_without_outputs():
    assert [path.stem for path in NOTEBOOKS] == list(CLAIMS)
    for path in NOTEBOOKS:
        cells = nbformat.read(path, as_version=4).cells
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells), path
