from tests.chaos.storm import weather


def test_through_kills_no_work_is_lost_and_nothing_is_done_twice_unasked(tmp_path):
    figures = weather(tmp_path, tasks=6, kills=4, seed=1)

    assert (figures["tasks"]["api"], figures["tasks"]["webhook"]) == (6, 4)
