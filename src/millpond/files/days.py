"""One day, week, month or quarter as people spell it."""

import contextlib
import datetime as dt
import re

from millpond.files.spelling import ORDERS

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")


def readings(text: str) -> dict[str, dt.date]:
    """The date that a text means under each order that can read it."""
    text = _WEEKDAY.sub("", text.lower()).strip(" ,")
    found = {}
    for order in ORDERS:
        with contextlib.suppress(ValueError, OverflowError):
            found[order] = _date(text, order)
    return found


def _date(text: str, order: str) -> dt.date:
    if found := re.fullmatch(r"(\d{4})\W*q([1-4])|q([1-4])\W*(\d{4})", text):
        return dt.date(int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)
    if found := re.fullmatch(r"(\d{4})\W*w(\d\d?)", text):
        return dt.date.fromisocalendar(int(found[1]), int(found[2]), 1)
    if (found := re.fullmatch(r"(\d{4})-d(\d{1,3})", text)) and 0 < int(found[2]) <= 366:
        return dt.date(int(found[1]), 1, 1) + dt.timedelta(int(found[2]) - 1)
    if found := re.fullmatch(r"(\d{4})(?:[-/m年]|\.(?=\d\d$)|(?=\d{4}$)|(?=\d\d$))(\d\d?)月?(\d\d)?", text):
        return dt.date(int(found[1]), int(found[2]), int(found[3] or 1))
    if found := re.fullmatch(r"(\d\d?)[-/.](\d{4})", text):
        return dt.date(int(found[2]), int(found[1]), 1)
    tokens = re.findall(r"\d+|[a-z]+", text)
    numbers = [token for token in tokens if token.isdigit()]
    if len(tokens) - len(numbers) == 1:
        month = MONTHS.index(next(token for token in tokens if not token.isdigit())[:3]) + 1
        day, year = ("1", *numbers) if len(numbers) == 1 else numbers
        return dt.date(_year(day), month, int(year)) if len(day) == 4 else dt.date(_year(year), month, int(day))
    if len(tokens) != 3 or len(numbers) != 3:
        raise ValueError(text)
    if len(tokens[0]) == 4:
        order = "ymd"
    elif order == "ymd" and "-" not in text:
        raise ValueError(text)  # Nobody means 31/01/24 as a day in 2031.
    fields = dict(zip(order, tokens, strict=True))
    return dt.date(_year(fields["y"]), int(fields["m"]), int(fields["d"]))


def _year(digits: str) -> int:
    if len(digits) == 4:
        return int(digits)
    if len(digits) != 2:
        raise ValueError(digits)
    latest = dt.date.today().year + 10
    return latest - (latest - int(digits)) % 100
