import pandas as pd

from metacurve import harms
from tests.harms.networks import fit_network, simulate_network


def test_plot_forest_draws_every_trial_and_the_pooled_effect(data, ax):
    pooled_effect = harms.pool(data, control="control")
    texts = [text.get_text() for text in harms.plot_forest(pooled_effect, ax=ax).texts]
    assert set(data.studies) | {"2/247", "1/233", "Pooled"} <= set(texts)
    diamond_x_coordinates = sorted(set(ax.patches[0].get_xy()[:, 0]))
    assert (
        diamond_x_coordinates
        == pooled_effect.summary().loc[0, ["low", "estimate", "high"]].tolist()
    )


def test_user_labels_are_not_parsed_as_mathtext(ax):
    arms = pd.DataFrame({"arm": [r"_$\bad$", "control"], "events": [3, 1]})
    data = harms.read(arms.assign(study=r"$\bad$", n=50, duration=6), time_unit="weeks")
    harms.plot_forest(harms.pool(data, control="control")).figure.draw_without_rendering()
    harms.plot_proportions(data, ax=ax).figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 2


def test_hazard_ratio_forest_draws_trials_network_estimates_and_heterogeneity(ax):
    fit = fit_network(simulate_network(0))
    texts = [text.get_text() for text in harms.plot_forest(fit, ax=ax).texts]
    assert set(fit.studies) | {"D vs A", "C vs B"} <= set(texts)
    diamond_coordinates = [sorted(set(patch.get_xy()[:, 0])) for patch in ax.patches]
    assert diamond_coordinates[:3] == fit.summary()[["low", "estimate", "high"]].to_numpy().tolist()
    assert f"Q = {fit.heterogeneity.q:.1f} on 6 df" in ax.get_xlabel()


def test_long_forest_fills_its_figure_and_its_columns_do_not_overlap():
    studies = [f"Trial {index}" for index in range(60)]
    arms = pd.DataFrame({"study": studies * 2, "arm": ["drug"] * 60 + ["control"] * 60})
    ax = harms.plot_forest(harms.pool(harms.read(arms.assign(events=9_000, n=40_000))))
    ax.figure.draw_without_rendering()
    assert ax.get_position().y0 * ax.figure.get_figheight() < 0.6
    pooled_boxes = [text.get_window_extent() for text in ax.texts if text.get_position()[1] == 61]
    edges = [ax.figure.bbox.x0, *(*box.intervalx for box in pooled_boxes), ax.figure.bbox.x1]
    assert len(edges) == 12 and edges == sorted(edges)
