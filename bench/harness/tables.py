"""Setup files from Python values."""

import json


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def toml_tables(tables: dict[str, list[dict]]) -> str:
    """Each entry as a `[[name]]` of its own, so that the text may follow others that have the same names."""
    return "".join(
        f"\n[[{name}]]\n" + "".join(f"{key} = {_inline(value)}\n" for key, value in entry.items())
        for name, entries in tables.items()
        for entry in entries
    )
