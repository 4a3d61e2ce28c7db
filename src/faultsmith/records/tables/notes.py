"""What was done to a table on its way in, summed over its runs and files."""

from collections import Counter
from collections.abc import Iterable


class Notes:
    """Sentences in the order first said. Saying one again adds to its count."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()

    def say(self, sentence: str) -> None:
        self._counts[sentence, "", ""] = 1

    def count(self, verb: str, number: float, noun: str, rest: str) -> None:
        """Add to a sentence such as "Dropped 3 rows without a time."."""
        if number:
            self._counts[verb, noun, rest] += int(number)

    def sentences(self) -> list[str]:
        return [
            f"{verb} {number:,} {noun}{'s' * (number > 1)} {rest}." if noun else verb
            for (verb, noun, rest), number in self._counts.items()
        ]


def listed(items: Iterable[str], most: int = 12) -> str:
    """Join items for a message, leaving out all but the first `most`."""
    names = [item[:40] for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
