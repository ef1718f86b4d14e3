from collections import Counter
from itertools import product
from random import Random

from agent.controller.akash.certain import Rivals, has_room


def fits_however_they_are_placed(requests, free, rivals):
    pods = [each for each in rivals for _ in range(each.replicas)]
    for places in product(*([None, *each.nodes] for each in pods)):
        left = {node: Counter(room) for node, room in free.items()}
        for pod, node in zip(pods, places, strict=True):
            left.get(node, Counter()).subtract(pod.requests)
        possible = all(amount >= 0 for room in left.values() for amount in room.values())
        if possible and not any(room >= Counter(requests) for room in left.values()):
            return False
    return True


def test_it_never_promises_room_that_some_placing_takes_and_seldom_misses_room_that_is_sure():
    random, outcomes = Random(1), Counter()

    def amounts(most):
        return {"cpu": random.randint(1, most), "memory": random.randint(1, most)}

    for _ in range(1500):
        requests = amounts(8)
        free = {node: Counter(requests) + Counter(amounts(12)) for node in "abc"[: random.randint(1, 3)]}
        rivals = []
        for _ in range(random.randint(1, 2)):
            asked = amounts(10)
            rivals.append(Rivals(asked, random.randint(1, 2), [n for n in free if free[n] >= Counter(asked)]))
        outcomes[has_room(requests, free, rivals), fits_however_they_are_placed(requests, free, rivals)] += 1
    assert outcomes[True, False] == 0 and outcomes[False, False] > 300
    assert outcomes[False, True] < outcomes[True, True] / 5


def test_one_large_service_can_crowd_the_pod_out_of_only_one_node():
    free = {node: {"cpu": 16} for node in "abc"}
    rivals = [Rivals({"cpu": 15}, 1, free), Rivals({"cpu": 1}, 10, free)]
    assert has_room({"cpu": 4}, free, rivals)
