"""One thing that a model gives several names."""

import numpy as np
import pytest
from support import Aircraft, flown, model_of, sprayed_near

from casa_perception.inference.cells import Detections
from casa_perception.settings.declaration import Settings
from casa_perception.tracking.classes import ClassRules
from casa_perception.tracking.sightings import with_targets_pooled
from casa_perception.world.geometry import Spots

ANT, BEETLE, WEEVIL, MOTH, CROP, BEE = range(6)
MODEL = model_of(
    ant="target", beetle="target", weevil="target", moth="ignored", crop="spared", bee="protected"
)


def is_sprayed(*guesses, **settings):
    """Every threshold is 0.4."""
    things = [(6, 0.25, class_id, score) for class_id, score in guesses]
    return bool(sprayed_near(flown(things, model=MODEL, **settings), 6))


@pytest.mark.parametrize(
    ("guesses", "expected"),
    [
        ([(BEETLE, 0.2), (WEEVIL, 0.15), (ANT, 0.1)], True),
        ([(BEETLE, 0.2), (WEEVIL, 0.15)], False),
        ([(BEETLE, 0.3), (BEETLE, 0.3)], False),
        ([(BEETLE, 0.3), (MOTH, 0.3)], False),
        ([(CROP, 0.3), (BEETLE, 0.25), (WEEVIL, 0.25)], False),
        ([(BEETLE, 0.4), (WEEVIL, 0.4), (BEE, 0.1)], False),
    ],
    ids=["shared", "too weak", "an echo", "ignored", "more like a crop", "may be a bee"],
)
def test_only_target_classes_add_up(guesses, expected):
    assert is_sprayed(*guesses) == expected


def test_the_likeliest_class_gives_the_threshold():
    strict = {"class_threshold": {"ant": 0.9}}
    assert not is_sprayed((ANT, 0.5), (BEETLE, 0.2), **strict)
    assert is_sprayed((BEETLE, 0.3), (ANT, 0.2), **strict)


@pytest.mark.parametrize(
    ("in_model_m", "settings", "expected"),
    [
        (None, {}, True),
        (0.12, {}, True),
        (0.08, {}, False),
        (0.08, {"max_target_m": 0.12}, True),
        (None, {"max_target_m": 0.08}, False),
    ],
)
def test_a_thing_of_10_cm_is_no_target_above_the_limit(in_model_m, settings, expected):
    model = MODEL.model_copy(update={"max_target_m": in_model_m})
    assert bool(flown([(6, 0.25)], model=model, **settings).doses) == expected


def test_a_protected_animal_vetoes_whatever_its_length():
    aircraft = flown([(6, 0.25, BEE, 0.5)], model=MODEL, max_target_m=0.08)
    assert aircraft.pipeline.snapshot().keep_out_count == 1


def test_a_pest_that_may_be_a_bee_is_not_sprayed():
    aircraft = flown([(6, 0.25, ANT, 0.45), (6, 0.25, BEE, 0.1)], model=MODEL)
    assert not aircraft.doses and aircraft.pipeline.snapshot().keep_out_count == 1


def test_a_target_whose_name_changes_is_one_track_with_the_name_of_its_best_look():
    aircraft = Aircraft(model=MODEL)
    for look in range(50):
        aircraft.things = [(6, 0.25, WEEVIL, 0.6) if look % 2 else (6, 0.25, BEETLE, 0.5)]
        aircraft.fly(0.04)
    state = aircraft.pipeline.snapshot()
    assert state.track_count == 1 and state.counts.sprayed == {WEEVIL: 1}


def test_neighbours_keep_their_own_scores_and_two_cells_count_once():
    x_m = np.repeat([0, 0.002, 0.05], 3)
    scores = np.array([0.3, 0.2, 0.1, 0.1, 0.1, 0.15, 0.05, 0.05, 0.05])
    found = Detections(np.zeros((9, 4)), scores, np.tile([ANT, BEETLE, WEEVIL], 3))
    spots = Spots(np.c_[x_m, np.zeros((9, 2))], np.full(9, 0.015), np.full(9, 3.0))
    pooled = with_targets_pooled(found, spots, ClassRules.of(Settings(), MODEL))
    assert pooled.scores == pytest.approx([0.65] * 6 + [0.15] * 3)
