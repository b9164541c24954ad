from metacurve import harms


def test_plot_contrast_uses_log_scale_only_for_a_ratio(fits, ax):
    ratio = harms.risk_ratio(*fits, times=[12, 6])
    assert harms.plot_contrast(ratio, ax=ax).get_yscale() == "log"
    assert list(ax.lines[1].get_ydata()) == list(ratio.summary()["estimate"][::-1])
    assert harms.plot_contrast(harms.risk_difference(*fits)).get_yscale() == "linear"
