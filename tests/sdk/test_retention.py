import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from skillwing.retention import Timeline

HOUR, DAY, START = 3600, 86_400, 1_800_000_000


def observe(file, now):
    with mock.patch("time.time", return_value=now):
        return Timeline.observe(file, START)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.sampled_from([0, 40, -40, 365, -365, -20_000]), max_size=6))
def test_no_wrong_clock_makes_a_new_thing_old(errors_in_days):
    with tempfile.TemporaryDirectory() as folder:
        stamps = [START]
        for hours, error in enumerate([*errors_in_days, 0]):
            stamps.append(now := START + hours * HOUR + error * DAY)
            assert observe(Path(folder, "timeline"), now).cutoff(7 * DAY) < min(stamps)


def test_things_grow_old_again_after_a_wrong_clock(tmp_path):
    observe(tmp_path / "timeline", START + 365 * DAY)
    observe(tmp_path / "timeline", START - 365 * DAY)

    for day in range(8):
        timeline = observe(tmp_path / "timeline", START + day * DAY)

    assert timeline.cutoff(7 * DAY) == START
