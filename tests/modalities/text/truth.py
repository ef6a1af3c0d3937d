"""The Shapley values of a text's words, by deleting them. It shares no code with the product."""

from tests.support.truth import shapley_values


def without(text, parts):
    for part in sorted(parts, key=lambda part: -part["start"]):
        text = text[: part["start"]] + text[part["end"] :]
    return text


def by_brute_force(score, text, parts):
    def left(present):
        return without(text, [p for p, stays in zip(parts, present, strict=True) if not stays])

    return shapley_values(lambda masks: score([*map(left, masks)]), len(parts))
