"""Spot columns that would be modelled without complaint, though not as the user means."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from dpfast._data.column import Column, Level, Name

MOST = 0.9  # a column is judged by this share of its rows, so that a few stray entries do not hide what it is
FEW_LEVELS = 7  # so many doses, sizes or months, as on the longest common rating scale, are as likely meant as labels
FEW_NUMBERS = 10  # so many numbers beside a word, as in "1", "2", "3", "4+", are categories
FEW_UNITS = 3  # one quantity may come in g, kg and lb; more endings than that make codes
FEWEST_ROWS = 20  # below this, honest values may all differ, or count upwards, by chance
FEWEST_ROWS_IF_NAMED = 5  # the same, where the column's name suggests an identifier
LEVELS_SAMPLED = 2000  # for dates and units: enough to tell a share to a percent or two

_INSIST = "give it a categorical type or pass family= to model it as it is"

_ID_WORDS = {"id", "uid", "uuid", "identifier", "rowid", "rownames", "unnamed"}
_COUNTER_WORDS = _ID_WORDS | {"index", "idx", "row", "key", "no", "nr", "serial"}

# Placeholders for a missing value, as `spelling` leaves them. The second kind are honest categories among words.
_PLACEHOLDERS = {
    *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "null", "(null)", "<null>", "\\n", "missing", "(missing)", "(blank)"),
    *("?", "??", "???", ".", "..", "...", "-", "--", "---", "–", "—"),
    *("#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
}
_PLACEHOLDERS_AMONG_NUMBERS = _PLACEHOLDERS | {"none", "nil", "nd", "n.d.", "nat", "unknown"}
# A placeholder is a category like the rest if they are all codes of its own form: Namibia, sodium, Nauruan, a name.
_CODES_LIKE = {"NA": "[A-Z]{2}", "Na": "[A-Z][a-z]?", "na": "[a-z]{2}", "Nan": "[A-Z].*"}
# It is one too if any of the rest belongs to a set with it: North America, a minus sign, punctuation.
_SIGNS, _PUNCTUATION = r"\++|\+/-|±", "[!,;:]"
_REGIONS = "EU|EUR|EMEA|APAC|APJ|LATAM|MEA|MENA|ANZ|ASIA|OCE|ROW|AF|OC"
_COMPANIONS = {
    "NA": _REGIONS,
    "-": _SIGNS,
    "--": _SIGNS,
    "---": _SIGNS,
    "–": _SIGNS,
    "?": _PUNCTUATION,
    ".": _PUNCTUATION,
}

_NUMBER = re.compile(r"[<>≤≥~]?\s*[-+−]?[$€£¥]?\s*[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%$€£¥]?")

# A quantity's form is its text with "#" for each number: "3.2 kg" and "5 ft 11 in" are "#kg" and "#ft#in".
_DIGITS = re.compile(r"[.,]?\d+([.,\s]\d+)*([eE][-+]?\d+)?")
_UNIT = r"""(?!to\#)(?:[^\W\d_]|[°%‰'"′″/·$€£¥]){1,16}\.?"""  # "10 to 20" is a band
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|Rs\.?)"
_QUANTITY_FORM = re.compile(rf"[<>≤≥~]?[-+−]?(?:{_CURRENCY}[-+−]?\#(?:{_UNIT})?|(?:\#{_UNIT}){{1,3}}\#?)")
# These look like quantities, and are names: "3rd", "1990s", and the seat or class "12B".
_RANK_OR_DECADE = re.compile(r"\d+(st|nd|rd|th)\b.*|\d*0'?s", re.IGNORECASE)
_LETTERED = re.compile(r"\d+[A-Ha-f]")

_DAY, _MONTH, _YEAR = r"(0?[1-9]|[12]\d|3[01])(st|nd|rd|th)?", "(0?[1-9]|1[0-2])", r"(1[5-9]|2[01])\d\d"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = r"\d{1,3}:[0-5]\d(:[0-5]\d([.,]\d+)?)?( ?[ap]m)?"
_DAY_AND_MONTH = rf"({_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY}|{_DAY}[-/. ]*{_MONTH_NAME}|{_MONTH_NAME}[-/. ]*{_DAY})"
_WEEKDAY, _TIME = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?", rf"([T, ]+{_CLOCK}.{{0,12}})?"
_FULL_DATE = re.compile(
    rf"{_WEEKDAY}({_YEAR}[-/. ]{_DAY_AND_MONTH}|{_DAY_AND_MONTH}(?:[-/., ]+|(?<=[a-z])){_YEAR}){_TIME}"
    rf"|{_YEAR}年{_MONTH}月{_DAY}日",
    re.IGNORECASE,
)
# Each of these could be a code or a ratio, so it takes many different ones to make a column of dates.
_PART_OF_DATE = re.compile(
    rf"{_DAY_AND_MONTH}[-/. ]\d\d{_TIME}|{_YEAR}[-/]{_MONTH}|{_MONTH}[-/]{_YEAR}|{_MONTH_NAME}[-/, ]*(\d\d|{_YEAR})"
    rf"|{_DAY}[- ]{_MONTH_NAME}|{_MONTH_NAME} {_DAY}|{_YEAR}[- ]?(Q[1-4]|W\d\d)|Q[1-4][- ]{_YEAR}"
    rf"|(\d+ days? )?{_CLOCK}",
    re.IGNORECASE,
)


def spelling(level: Level) -> str:
    """What is left of a category when type, case, Unicode form, white space and invisible characters are ignored."""
    text = str(level)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).replace("’", "'")
        text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return "".join(text.casefold().split())


def respelling(known: Iterable[Level], new: Iterable[Level]) -> str | None:
    """Say which `new` category is another spelling of a `known` or a new one, and what to do about it."""
    seen = {spelling(level): level for level in known}
    for level in new:
        if (other := seen.setdefault(spelling(level), level)) != level:
            shown = f"{other!r} and {level!r}"
            if not unicodedata.is_normalized("NFKC", shown):  # the two may look the same on the screen
                shown += f" (in Unicode, {other!a} and {level!a})"
            return (
                f"spells one category in two ways, {shown}: make them the same, or give the column a categorical "
                "type if they do differ"
            )
    return None


def unseen_placeholder(known: Sequence[Level], new: Sequence[Level]) -> str | None:
    """Say which of the categories that only new rows have stands for a missing value, and what to do about it."""
    if (word := _placeholder(new, [*known, *new])) is None:
        return None
    return f"{_placeholder_advice(word)}, or give it a categorical type if that is a category"


def fault(column: Column, name: Name, named: bool) -> str | None:
    """Say what makes a column unfit for a family chosen by default, and what to do about it."""
    n_present = len(column.values) - int(np.count_nonzero(column.missing))
    if n_present == 0:
        return "has no values, all being missing: drop it"
    if column.categorical:
        return None
    if column.is_numeric:
        if named and _numbers_rows(column, name):
            return "looks like a row number or identifier: drop it, or pass family= to model it as it is"
        return None
    levels, codes = column.factors
    if not any(isinstance(level, str) for level in levels):
        return None
    counts = np.bincount(codes[codes >= 0])
    rows_of = _sampled_values(levels, counts)
    if example := _date(rows_of):
        return (
            f"holds dates or times read as text, such as {example!r}: convert them to numbers (such as days since a "
            f"start), or drop it; or {_INSIST}"
        )
    if example := _number_as_text(levels, counts):
        return (
            f"holds numbers read as text, {example}: convert it to numbers, with NaN for missing values; or {_INSIST}"
        )
    if example := _quantity(rows_of):
        return f"holds numbers with units, such as {example!r}: convert it to numbers in one unit; or {_INSIST}"
    fewest_rows = FEWEST_ROWS_IF_NAMED if _words(name) & _COUNTER_WORDS else FEWEST_ROWS
    if n_present >= fewest_rows and len(levels) > MOST * n_present:
        return (
            f"looks like row identifiers, dates or free text, with {len(levels):,} different values in {n_present:,} "
            f"rows (such as {levels[0]!r}): drop it, or {_INSIST}"
        )
    if word := _placeholder(levels, levels):
        return f"{_placeholder_advice(word)}; or {_INSIST}"
    return None


def _words(name: Name) -> set[str]:
    """The first and last words of a name such as "customerID" or "id_2"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))
    return {word.lower() for word in words[:1] + words[-1:]}


def _numbers_rows(column: Column, name: Name) -> bool:
    """Whether a column of numbers is an identifier or counts the rows."""
    words, missing = _words(name), column.missing
    is_saved_index = str(name).startswith("__index_level_")  # what Arrow calls a pandas index that has no name
    named_as_id = bool(words & _ID_WORDS) or str(name).lower() in _COUNTER_WORDS - {"no"} or is_saved_index
    if column.values.dtype.kind == "f" and not (named_as_id or missing.any()):
        return False  # a hole turns integers into floats; without one, 0.0, 1.0, 2.0, ... is a grid
    rows = np.flatnonzero(~missing)
    if len(rows) < (FEWEST_ROWS_IF_NAMED if named_as_id or words & _COUNTER_WORDS else FEWEST_ROWS):
        return False
    if named_as_id:
        levels = column.factors[0]
        return len(levels) == len(rows) and all(level == int(level) for level in levels)
    # Under any other name, only 0, 1, 2, ... or 1, 2, 3, ... counts: consecutive years or ages are measurements.
    values = column.take(rows).decoded()
    for count in rows, np.arange(len(rows)):  # the count runs through the holes, or waits for them
        for start in 0, 1:
            if values[0] == count[0] + start and np.array_equal(values, count + start):
                return True
    return False


def _sampled_values(levels: Sequence[Level], counts: np.ndarray) -> dict[str, int]:
    """The text and the number of rows of evenly spaced levels, placeholders left out."""
    step = len(levels) // LEVELS_SAMPLED + 1
    return {
        str(level).strip(): count
        for level, count in zip(levels[::step], counts[::step].tolist(), strict=True)
        if spelling(level) not in _PLACEHOLDERS_AMONG_NUMBERS
    }


def _fill_most_rows(values: Sequence[str], rows_of: dict[str, int]) -> bool:
    return bool(values) and sum(rows_of[value] for value in values) >= MOST * sum(rows_of.values())


def _are_many(values: Sequence[str], rows_of: dict[str, int]) -> bool:
    """Whether there are more values than a set of labels has or, in a short table, hardly any that repeat."""
    n_rows = sum(rows_of.values())
    return len(values) > FEW_LEVELS or (n_rows >= FEWEST_ROWS_IF_NAMED and len(values) > MOST * n_rows)


def _date(rows_of: dict[str, int]) -> str | None:
    """An example, if the values are dates or times."""
    full = [value for value in rows_of if _FULL_DATE.fullmatch(value)]
    if _fill_most_rows(full, rows_of):
        return full[0]
    dates = full + [value for value in rows_of if _PART_OF_DATE.fullmatch(value)]
    return dates[0] if _fill_most_rows(dates, rows_of) and _are_many(dates, rows_of) else None


def _quantity(rows_of: dict[str, int]) -> str | None:
    """An example, if the values are numbers with units."""
    forms = {value: "".join(_DIGITS.sub("#", value).split()) for value in rows_of}
    quantities = [value for value, form in forms.items() if _QUANTITY_FORM.fullmatch(form)]
    bare_numbers = [
        value for value in rows_of if _NUMBER.fullmatch(value) and not _QUANTITY_FORM.fullmatch(forms[value])
    ]
    if not (_fill_most_rows(quantities + bare_numbers, rows_of) and _are_many(quantities, rows_of)):
        return None
    units = {forms[value].lstrip("<>≤≥~-+−").casefold() for value in quantities}
    if len(units) > FEW_UNITS or all(_RANK_OR_DECADE.fullmatch(value) for value in quantities):
        return None
    if len(units) > 1 and all(_LETTERED.fullmatch(value) for value in quantities):
        return None
    return quantities[0]


def _number_as_text(levels: tuple[Level, ...], counts: np.ndarray) -> str | None:
    """Point to the evidence that a column of text is meant as numbers."""
    numeric = np.array([not isinstance(level, str) or bool(_NUMBER.fullmatch(level.strip())) for level in levels])
    if not numeric.any():
        return None
    words = [level for level, is_number in zip(levels, numeric, strict=True) if not is_number]
    only_placeholders = all(spelling(word) in _PLACEHOLDERS_AMONG_NUMBERS for word in words)
    few_stray_words = numeric.sum() > FEW_NUMBERS and counts[numeric].sum() >= MOST * counts.sum()
    if not (only_placeholders or few_stray_words):
        return None
    return f"because of {words[0]!r}" if words else f"such as {max(levels, key=lambda level: len(str(level)))!r}"


def _placeholder(suspects: Sequence[Level], levels: Sequence[Level]) -> str | None:
    """The first of `suspects` that stands for a missing value, in the company of all the column's `levels`."""
    for suspect in suspects:
        if isinstance(suspect, str) and spelling(suspect) in _PLACEHOLDERS:
            others = [str(level).strip() for level in levels if level != suspect]
            code, companion = _CODES_LIKE.get(suspect.strip()), _COMPANIONS.get(suspect.strip())
            is_code = code and others and all(re.fullmatch(code, other) for other in others)
            has_companion = companion and any(re.fullmatch(companion, other) for other in others)
            if not (is_code or has_companion):
                return suspect
    return None


def _placeholder_advice(word: str) -> str:
    return f"holds {word!r}, which looks like a placeholder for a missing value: replace it with None or NaN"
