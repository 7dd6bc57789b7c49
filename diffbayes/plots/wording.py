"""Names and numbers as a reader sees them."""

import math
import unicodedata


def printable(text: str) -> str:
    """One line, without the control characters that fonts and XML refuse."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def estimate(centre: float, low: float, high: float) -> tuple[str, str]:
    """A value and its interval, each down to the second digit of the interval's width."""
    width = high - low
    if not (0 < width < math.inf and math.isfinite(centre)):
        texts = [f"{value:.4g}" for value in (centre, low, high)]
    elif low > 0 and high > 100 * low:
        texts = [f"{float(f'{value:.2g}'):g}" for value in (centre, low, high)]
    else:
        place = math.floor(math.log10(width)) - 1
        power = math.floor(math.log10(max(abs(low), abs(high))))
        shift = 0 if -4 <= power < 6 else power
        texts = [
            f"{round(value, -place) / 10.0**shift + 0.0:,.{max(shift - place, 0)}f}"
            + (f"e{shift}" if shift else "")
            for value in (centre, low, high)
        ]
    value, start, end = (text.replace("-", "−") for text in texts)
    return value, f"{start} to {end}"
