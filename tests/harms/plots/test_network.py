from metacurve import harms
from tests.harms.networks import build_arms, fit_network


def test_edges_count_trials_and_labels_are_literal(ax):
    trials = [{"A": 5, "B": 9}, {"A": 5, "B": 9, r"$\bad$": 7}, {"B": 4, "D": 6}]
    harms.plot_network(fit_network(build_arms(trials)), ax=ax).figure.draw_without_rendering()
    texts = [text.get_text() for text in ax.texts]
    assert len(ax.lines) == 4 and sorted(texts[:4]) == ["1", "1", "1", "2"]
    assert "B\nn = 3,000" in texts
