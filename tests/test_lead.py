"""The one rule by which every score is judged against its strongest control."""

import pytest

from probing.lead import Lead, strongest, unpaired_interval


def test_the_strongest_control_scores_highest_or_errs_least():
    scores = {"transcript": 0.89, "neighbourhood": 0.91, "untrained": 0.68}
    assert strongest(scores) == "neighbourhood"
    assert strongest(scores, is_error=True) == "untrained"


@pytest.mark.parametrize(
    ("score", "interval", "verdict", "is_clear"),
    [
        (0.93, (0.02, 0.04), "ahead", True),  # 3 of the control's 10 points of error
        (0.92, (0.01, 0.03), "ahead", False),
        (0.95, (0.0, 0.1), "level", False),
        (0.89, (-0.02, 0.01), "level", False),
        (0.88, (-0.03, -0.01), "behind", False),
        (0.99, None, "cannot be judged", False),
    ],
)
def test_an_accuracy_and_its_error_rate_are_judged_alike(score, interval, verdict, is_clear):
    accuracy = Lead(score, "control", 0.9, interval)
    error = Lead(1 - score, "control", 0.1, interval, is_error=True)
    for lead in (accuracy, error):
        assert (lead.verdict, lead.is_clear) == (verdict, is_clear)
        assert lead.margin == pytest.approx(score - 0.9)
        assert lead.errors_removed == pytest.approx((score - 0.9) / 0.1)


def test_a_perfect_control_leaves_no_errors_to_remove():
    assert Lead(1.0, "oracle", 1.0, (0, 0)).errors_removed == 0


def test_unpaired_scores_differ_only_if_their_intervals_do_not_overlap():
    assert unpaired_interval((5, 7), (1, 4)) == (1, 6)
    assert unpaired_interval((3, 7), (1, 4)) == (-1, 6)
    assert unpaired_interval((3, 7), None) is None
