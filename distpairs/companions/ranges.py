"""Ranges cut into equal parts. The designs use this, and `--help` imports them: so no NumPy."""


def share(items: range, part: int, parts: int) -> range:
    return items[len(items) * part // parts : len(items) * (part + 1) // parts]
