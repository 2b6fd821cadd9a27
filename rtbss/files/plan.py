"""What an edit is to do, checked against the stems that a result has."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral

from rtbss.errors import InputError
from rtbss.files.summary import Summary, stem_of
from rtbss.storage.speakers import checked_names

Who = int | str  # a source's number, from 1 as in its file's name, or the name that it was given


@dataclass(frozen=True)
class Plan:
    """Stems count from 0.

    Attributes:
        groups: For each stem that remains, those that go into it. It is the first of them.
        dropped: Those that go to the background.
        names: Of all that remain and have one.
        record: What changes, as an entry of a summary's ``edits``.
    """

    groups: dict[int, list[int]]
    dropped: list[int] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    record: Summary = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        sources: Sequence[Summary],
        merge: Sequence[Who] | Sequence[Sequence[Who]] = (),
        drop: Who | Sequence[Who] = (),
        names: Mapping[Who, str | None] | None = None,
    ) -> "Plan":
        """Every number and name means a source as it is before the edit."""
        before = {stem_of(source): source.get("name") for source in sources}
        groups = {stem: [stem] for stem in before}
        merges = [merge] if merge and all(map(_is_one, _listed(merge))) else merge
        for group in merges:
            if len(stems := {_find(who, before) for who in _listed(group)}) < 2:
                raise InputError("a merge needs two or more different sources, as in 1,3")
            joining = [first for first, members in groups.items() if stems & set(members)]
            groups[min(joining)] = sorted([stem for first in joining for stem in groups.pop(first)])
        dropped = sorted({_find(who, before) for who in _listed(drop)})
        given = {_find(who, before): name for who, name in (names or {}).items()}
        for stem in dropped:
            if groups.pop(stem, None) != [stem] or stem in given:
                raise InputError(f"source {stem + 1} cannot be dropped, and also be merged or named")
        after = {first: _name_of(members, before, given) for first, members in sorted(groups.items())}
        kept = checked_names({stem: name for stem, name in after.items() if name})
        record = {
            "merge": [[stem + 1 for stem in members] for members in groups.values() if members[1:]],
            "drop": [stem + 1 for stem in dropped],
            "names": {str(stem + 1): kept.get(stem) for stem in after if kept.get(stem) != before[stem]},
        }
        return cls(dict(sorted(groups.items())), dropped, kept, {key: what for key, what in record.items() if what})


def _is_one(value: object) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def _listed(value: object) -> list:
    return list(value) if isinstance(value, Iterable) and not _is_one(value) else [value]


def _find(who: Who, names: Mapping[int, str | None]) -> int:
    text = unicodedata.normalize("NFC", str(who).strip()) if isinstance(who, str | Integral) else None
    for stem, name in names.items():
        if text and text in (name, str(stem + 1), f"source_{stem + 1}"):
            return stem
    there = ", ".join(f"{stem + 1} ({name})" if name else str(stem + 1) for stem, name in names.items())
    raise InputError(f"there is no source {who!r}; the result has {there or 'none'}")


def _name_of(members: list[int], before: Mapping[int, str | None], given: Mapping[int, str | None]) -> str | None:
    names = [given[stem] for stem in members if stem in given] or [before[stem] for stem in members if before[stem]]
    if any(name != names[0] for name in names):
        raise InputError(
            f"{' and '.join(map(repr, names))} would be one stem; name it, as in --name {members[0] + 1}=…"
        )
    return names[0] if names else None
