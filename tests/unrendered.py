"""A stand-in for `save_plot`, for tests that do not look at the figures."""

from matplotlib.figure import Figure

from mpu_action.report.canvas import Picture


def build_plot(plot, path):
    """Our drawing code runs on the test's scores; matplotlib's rendering does not."""
    for panel in plot.panels:
        panel.draw(Figure().add_subplot())
    return [Picture(panel.title, "data:,", 1, 1) for panel in plot.panels]
