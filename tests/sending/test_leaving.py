"""A channel's second is counted from when its parts really left."""

from smsengine.sending.pace import Pace


def test_every_write_of_a_late_turn_counts_from_its_end():
    pace = Pace(2, 0)
    pace.spend(1, 0)
    pace.spend(1, 0.05)
    pace.left_at(0.06)
    pace.left_at(0.5)  # nothing more had been spent
    assert [pace.available(now) for now in (1.03, 1.07)] == [0, 1]
