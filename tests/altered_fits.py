"""Variations of one fit, for tests of presentation that need no new sampling."""

from dataclasses import replace

import diffbayes as db

AWKWARD_NAME = r"_p $\bad{ $ <b>&Ωж"


def altered(fit, *, biases=None, problems=None, identified=True, settings=None, **labels):
    """`labels` are fields of the series, which is repeated for each of `biases`."""
    observations, diagnostics = fit.observations, fit.diagnostics
    biases = tuple(biases or observations.biases)
    series = (replace(observations.series[0], **labels),) * len(biases)
    if problems is not None:
        diagnostics = replace(diagnostics, problems=problems, sigma2_identified=identified)
    observations = replace(observations, series=series, biases=biases)
    return db.Fit(fit.draws, observations, diagnostics, fit.settings | (settings or {}))


def with_lower_bound(fit):
    return altered(
        fit,
        identified=False,
        problems=["σ² has only a lower bound: any faster diffusion fits as well."],
    )
