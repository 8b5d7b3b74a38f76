"""Damages a file as disks, editors and other programs' next versions do."""

import json
import re

VALUES = [
    None,
    True,
    -1,
    0,
    2**31,
    2**63,
    10**400,
    1.5,
    1e308,
    float("nan"),
    float("inf"),
    [],
    [1],
    [[]],
    [{}],
]
VALUES += [
    {},
    {"type": []},
    {"a": {"b": 1}},
    [None],
    ["x"],
    "",
    " ",
    "x",
    "a\0b",
    "\ud800",
    "../x",
    "/x",
    "²",
    "(",
    "'",
]
VALUES += [
    "x" * 300,
    "~nobody-here/x",
    "9" * 5000,
    "9999-12-31T23:59:59-23:00",
    json.loads("[" * 400 + "]" * 400),
]
WORDS = [json.dumps(value).encode() for value in VALUES]
WORDS += [
    b"nan",
    b"inf",
    b"1979-05-27",
    b"07:32:00",
    b"{a = 1}",
    b"&a [*a]",
    b"*a",
    b"!!binary x",
    b"9" * 5000,
]
BYTES = [
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\r",
    b"\n",
    b'"',
    b"\\",
    b"\\u",
    b"\t",
    b"[" * 2000,
    b"\xed\xa0\x80",
    b"]]>",
]
_WORD = re.compile(rb'"[^"\n]*"|(?<=[=:] )[^\n]+|\d+|[\w./-]+')


def damaged(data, chance):
    for _ in range(chance.choice([1, 1, 2, 3])):
        data = chance.choice([_a_value] * 5 + [_a_word, _a_line, _some_bytes])(data, chance)
    return data


def places(value):
    """Each (holder, key) in it."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def _a_value(data, chance):
    """Of a JSON file, or of one of its lines."""
    lines = data.split(b"\n")
    for pieces, at in (([data], 0), (lines, chance.randrange(len(lines)))):
        try:
            start, bracket, rest = re.fullmatch(rb"(data: |)(.?)(.*)", pieces[at], re.DOTALL).groups()
            holder, key = chance.choice(list(places(value := json.loads(bracket + rest))))
            holder[key] = chance.choice(VALUES)
            if chance.random() < 0.15:
                del holder[key]
            pieces[at] = start + json.dumps(value).encode()
        except (ValueError, TypeError, IndexError, RecursionError):
            continue
        return b"\n".join(pieces)
    return _a_word(data, chance)


def _a_word(data, chance):
    if not (words := list(_WORD.finditer(data))):
        return data
    word = chance.choice(words)
    return data[: word.start()] + chance.choice(WORDS) + data[word.end() :]


def _a_line(data, chance):
    lines = data.split(b"\n")
    line = lines.pop(chance.randrange(len(lines)))
    for _ in range(chance.randrange(3)):
        lines.insert(chance.randint(0, len(lines)), line)
    return b"\n".join(lines)


def _some_bytes(data, chance):
    at = chance.randint(0, len(data))
    return chance.choice(
        [
            data[:at],
            data[:at] + data[at + chance.randint(1, 40) :],
            data[:at] + chance.randbytes(1) + data[at + 1 :],
            data[:at] + chance.choice(BYTES) + data[at:],
        ]
    )


def one_byte_wrong(data, chance):
    """For binary formats, where anything that shifts the rest is caught at once."""
    at = chance.randrange(len(data))
    return data[:at] + chance.choice([b"\0", b"\xff", b"\x0c", b"\x0e", chance.randbytes(1)]) + data[at + 1 :]
