"""Seeded damage to a file's bytes, for fuzz tests. LAKEGATE_FUZZ_CASES sets how many cases each of them runs."""

import os
import random

FUZZ_CASES = int(os.environ.get("LAKEGATE_FUZZ_CASES", 60))


def damaged(content: bytes, seed: int, insertions: list[bytes]) -> bytes:
    chance = random.Random(seed)
    for _ in range(chance.randint(1, 3)):
        # Headers and footers are small, and matter most.
        at = chance.choice([chance.randint(0, len(content))] * 4 + [chance.randrange(24), -chance.randrange(1, 64)])
        before, rest = content[:at], content[at:]
        insertion = chance.choice(insertions)
        content = before + chance.choice(
            [
                b"",
                rest[chance.randint(1, 12) :],
                chance.randbytes(1) + rest[1:],
                insertion + rest,
                insertion + rest[len(insertion) :],
                rest[: chance.randint(1, 60)] + rest,
            ]
        )
    return content
