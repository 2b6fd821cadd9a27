import threading

import pytest

from rtbss.offline.crew import AHEAD, Crew


@pytest.mark.parametrize("crew", [Crew(1), Crew(2, 2), Crew(8, 2)])
def test_results_come_in_order_and_few_are_made_ahead(crew):
    taken = []
    pieces = (taken.append(piece) or piece for piece in range(30))
    for place, result in enumerate(crew.map(pow, pieces, range(40))):
        assert result == place**place
        assert len(taken) <= place + 1 + AHEAD
    assert place == 29


def test_the_caller_takes_a_piece_while_the_first_is_held_up():
    first_begun, second_done = threading.Event(), threading.Event()

    def work(piece):
        (second_done if piece else first_begun).set()
        return second_done.wait(60)

    def pieces():
        yield 0
        first_begun.wait(60)
        yield 1

    assert list(Crew(2, 2).map(work, pieces())) == [True, True]


def test_a_fault_reaches_the_caller_and_leaves_no_thread():
    with pytest.raises(ZeroDivisionError):
        list(Crew(2, 2).map(lambda piece: 1 / (piece - 5), range(30)))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rtbss-piece")]
