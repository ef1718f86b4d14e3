"""Documents that are nearly right: a real one with a few of its parts replaced or removed."""

import copy

from hypothesis import strategies as st

ODD = (
    None, True, 0, -1, 1e-320, 1e308, -1e308, 2**64, "", "x", "enabled", "\x1b[2J{0}%s", "9" * 5000,
    [], [[]], [None], {}, {"": {}}, "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-05:00",
    "2026-01-01T00:00:00",
)  # fmt: skip
GONE = object()


def _places(part, path=()):
    for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
        yield (*path, key)
        yield from _places(part[key], (*path, key))


def nearly(document):
    def changed(edits):
        result = copy.deepcopy(document)
        for (*parents, last), value in sorted(dict(edits).items(), key=lambda each: -len(each[0])):
            holder = result
            for key in parents:
                holder = holder[key]
            if value is not GONE:
                holder[last] = copy.deepcopy(value)
            elif isinstance(holder, dict):
                del holder[last]
        return result

    edit = st.tuples(st.sampled_from(list(_places(document))), st.sampled_from((*ODD, GONE)))
    return st.lists(edit, min_size=1, max_size=3).map(changed)
