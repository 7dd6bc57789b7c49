"""Figures and the HTML report."""

from diffbayes.plots.curves import plot_curve, plot_fit
from diffbayes.plots.forecast import plot_forecast

__all__ = ["plot_curve", "plot_fit", "plot_forecast"]
