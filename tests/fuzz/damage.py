"""Damage to a valid input, which gets much deeper into a parser than random bytes do."""

from hypothesis import strategies as st

EDGES = [b"\0", b"\xff", b"\x7f", b"\x80", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"-1", b"9" * 20]


@st.composite
def damaged(draw, originals, pieces=tuple(EDGES)):
    """One of the originals, with up to four stretches overwritten, replaced, cut out or repeated."""
    data, random = bytearray(draw(originals)), draw(st.randoms(use_true_random=False))
    for _ in range(draw(st.integers(0, 4))):
        start, length = random.randint(0, len(data)), random.randint(0, 16)
        piece = draw(st.sampled_from(pieces) | st.binary(min_size=1, max_size=2))
        match draw(st.sampled_from(["overwrite"] * 5 + ["replace", "insert", "repeat", "cut", "end"])):
            case "overwrite":
                data[start : start + len(piece)] = piece
            case "replace":
                data[start : start + length] = piece
            case "insert":
                data[start:start] = piece
            case "repeat":
                data[start:start] = data[start : start + length]
            case "cut":
                del data[start : start + length]
            case "end":
                del data[start:]
    return bytes(data)
