"""The Gregorian calendar, in days and months since 1970. Years begin in March, so a leap day is last."""

from typing import Any

from fusile.frontends.python.registry import written_in_numpy

_DAYS_TO_1970, _MONTHS_TO_1970 = 719_468, 1970 * 12 - 2  # from March of the year 0
_DAYS_IN_400_YEARS = 146_097


def _days_before(year: Any) -> Any:
    return 365 * year + year // 4 - year // 100 + year // 400


@written_in_numpy("days_of_months")
def days_of_months(months: Any) -> Any:
    """The first day of each month."""
    year, month = divmod(months + _MONTHS_TO_1970, 12)
    return _days_before(year) + (153 * month + 2) // 5 - _DAYS_TO_1970


@written_in_numpy("months_of_days")
def months_of_days(days: Any) -> Any:
    cycle, day = divmod(days + _DAYS_TO_1970, _DAYS_IN_400_YEARS)
    year = (day - day // 1460 + day // 36_524 - day // (_DAYS_IN_400_YEARS - 1)) // 365
    month = (5 * (day - _days_before(year)) + 2) // 153
    return (400 * cycle + year) * 12 + month - _MONTHS_TO_1970
