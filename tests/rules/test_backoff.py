from agent.rules.backoff import Backoff


def test_a_pause_grows_from_the_first_to_the_longest_and_stays_there():
    steps = [-1, 0, 1, 2, 3, 10**9]
    assert [Backoff(first=2, longest=30, factor=3).pause(step) for step in steps] == [2, 2, 6, 18, 30, 30]
