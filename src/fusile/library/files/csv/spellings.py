"""What cells look like. The patterns that are text suit both Python and Arrow."""

import re

# Among numbers, truth values, dates and times, these are empty cells. Among text they are text.
USUAL_MISSING = "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "None", "NaT", "\\N"
# These probably are too, but the script has to say so.
PLACEHOLDER = (
    r"(?i)^ *(?:n[./]?a\.?|n[./]d\.?|null|nil|none|missing|unknown|no data|not available"
    "|[-?.*/]{1,3}|[\u2013\u2014]|#[a-z/0]+[!?]|#n/a) *$"
)

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _PADDED_DAY = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0[1-9]|[12]\d|3[01])"
_DATE = "|".join(  # the points of 1.2.10 and 2024.1.5 are those of versions
    [
        rf"\d{{4}}(?:[-/]{_DAY}[-/]{_DAY}|\.{_PADDED_DAY}\.{_PADDED_DAY}|[-/ ]{_NAME}[-/ ]{_DAY})",
        rf"{_DAY}(?:-{_DAY}-|/{_DAY}/|\. ?{_DAY}\. ?)\d{{4}}",
        rf"(?:{_PADDED_DAY}-{_PADDED_DAY}-|{_DAY}/{_DAY}/|{_PADDED_DAY}\.{_PADDED_DAY}\.)\d\d",
        rf"(?:{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_NAME}|{_NAME}[-/ ]{_DAY}(?:st|nd|rd|th)?),?[-/ ]?\d{{4}}",
        rf"{_DAY}[-/ ]{_NAME}[-/ ]\d\d",
    ]
)
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?(?: ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)(?: UTC)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
MOMENT = rf"(?i)^ *{_WEEKDAY}(?P<date>{_DATE})(?:(?:T|,? +){_TIME})? *$"

_CLOCK = (
    r"(?P<sign>[-+]?)(?P<hours>\d{1,10}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)(?:\.(?P<fraction>\d+))?"
)
DURATION = (
    rf"^ *(?:(?P<days>-?\d{{1,8}}) days?,? ?)?(?:{_CLOCK})? *$"  # as pandas, Python and DuckDB write it
)
ISO_DURATION = (
    r"^ *(?P<sign>-?)P(?:(?P<days>\d{1,8})D)?"
    r"(?:T(?:(?P<hours>\d{1,9})H)?(?:(?P<minutes>\d{1,10})M)?"
    r"(?:(?P<seconds>\d{1,12})(?:\.(?P<fraction>\d+))?S)?)? *$"
)

# A spreadsheet runs such text, unless an apostrophe precedes it. Text that has one there gets another.
FORMULA = r"['\s]*[-=+@]|'*[\t\r\n]"

NUMBER = re.compile(
    r"(?i)(?!\d\d?\.\d\d?\.\d+$)"  # not a date
    r"[-+\u2212]?(?:[.,]?\d(?:[.,' \xa0\u202f]?\d)*\.?(?:e[-+]?\d+)?|nan|inf|infinity)"
)
TIME = re.compile(rf"{MOMENT}|-?\d+ days?\b[-+\d:., ]*|-?\d+:\d\d(?::[\d.]+)?|-?P(?:\d+D|T\d)[\d.THMS]*")
TRUTH = re.compile("(?i:true|false)")


def unescaped(text: str) -> str:
    return text[1:] if re.match(f"'(?:{FORMULA})", text) else text
