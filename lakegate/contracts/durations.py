"""A length of time as a contract writes it: 90s, 10m, 36h or 2d."""

from datetime import timedelta

DURATION = r"\d{1,6}[smhd]"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def parse_duration(text: str) -> timedelta:
    return timedelta(seconds=int(text[:-1]) * _SECONDS[text[-1]])
