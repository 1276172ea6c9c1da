"""What to tell someone who wrote a key that its block does not have."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel

_ANY = "*"
_MOST_PLACES = 3
Place = tuple[str, ...]


def advice_on(location: Sequence[str | int], model: type[BaseModel]) -> str:
    """`location` is pydantic's, in which a gate's `check` follows its position."""
    *above, key = map(str, location)
    blocks = dict(_blocks(model, ()))
    own = next((block for place, block in blocks.items() if _is_at(above, place)), None)
    # Of the places that take one kind of block, such as `tables` and `dropped`, the first is named.
    firsts = {block: place for place, block in reversed(blocks.items()) if key in block.model_fields}
    homes = list(dict.fromkeys(map(_shown, reversed(firsts.values()))))
    if close := get_close_matches(key, own.model_fields if own else (), n=1, cutoff=0.85 if homes else 0.6):
        return f"no such setting; did you mean {close[0]}?"
    if homes:
        others = " and elsewhere" * (len(homes) > _MOST_PLACES)
        return f"no such setting here; it belongs {' or '.join(homes[:_MOST_PLACES])}{others}"
    return "no such setting here; remove it"


def _blocks(annotation: Any, place: Place) -> Iterator[tuple[Place, type[BaseModel]]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if check := annotation.model_fields.get("check"):
            place = (*place, *get_args(check.annotation))
        yield place, annotation
        for name, field in annotation.model_fields.items():
            yield from _blocks(field.annotation, (*place, name))
    else:
        for inner in get_args(annotation):
            yield from _blocks(inner, (*place, _ANY) if get_origin(annotation) in (dict, tuple) else place)


def _is_at(keys: Sequence[str], place: Place) -> bool:
    return len(keys) == len(place) and all(step in (key, _ANY) for key, step in zip(keys, place, strict=True))


def _shown(place: Place) -> str:
    if "gates" in place:
        return f"in a gate with `check: {place[-1]}`"
    return f"under {'.'.join(place)}" if place else "at the top of the file"
