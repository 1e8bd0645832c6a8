"""Tests of choosing a threshold from validation counts."""

from collections import Counter

import pytest

from recognition.evaluation.matching import EventCounts
from recognition.training.operating_point import select_threshold


@pytest.mark.parametrize(("scale", "expected"), [(1, 0.6), (50, 0.8)])
def test_select_threshold_leaves_default_only_on_enough_evidence(scale, expected):
    counts = {
        threshold: EventCounts(
            expected=Counter(wave=20 * scale),
            found=Counter(wave=19 * scale),
            false=Counter(wave=false_count * scale),
        )
        for threshold, false_count in ((0.6, 5), (0.8, 3))
    }
    assert select_threshold(counts, 0.6) == expected


@pytest.mark.parametrize(("scale", "expected"), [(1, 0.6), (50, 0.8)])
def test_select_threshold_doubts_perfect_score_of_few_actions(scale, expected):
    actions = Counter(wave=20 * scale)
    counts = {
        0.6: EventCounts(expected=actions, found=actions, false=Counter(wave=2 * scale)),
        0.8: EventCounts(expected=actions, found=actions),
    }
    assert select_threshold(counts, 0.6) == expected


def test_select_threshold_returns_preferred_one_among_equals():
    counts = EventCounts(expected=Counter(wave=20), found=Counter(wave=19))
    assert select_threshold(dict.fromkeys((0.4, 0.5, 0.6), counts), 0.5) == 0.5
