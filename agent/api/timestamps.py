"""Times of day as we store them: in UTC, and to the second."""

import time
from datetime import UTC, datetime
from typing import Annotated

from pydantic import (
    AfterValidator,
    AwareDatetime,
)

EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
# Near either end of the calendar, arithmetic on a time overflows.
Moment = Annotated[AwareDatetime, AfterValidator(lambda at: min(max(at, EARLIEST), LATEST).astimezone(UTC))]


def now() -> datetime:
    return datetime.fromtimestamp(int(time.time()), UTC)


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
