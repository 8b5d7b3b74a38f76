"""The examples in CONTRIBUTING.md work where it says to put them."""

import json
import re
from pathlib import Path

from evalweb.catalog import matching
from runners.events import Message, Raw
from runners.transcripts.base import Recording

GRADER, IMPORTER = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text(), re.DOTALL
)


def test_the_grader(monkeypatch):
    exec(GRADER, module := dict(vars(matching)))
    monkeypatch.setitem(matching._COMPARERS, "lines", module["_lines"])

    assert matching.compare("lines", "a\nb", "b\r\nc\r\na").matches
    assert matching.compare("lines", "a\nb", "a").said == "The answer lacks the line “b”."


def test_the_importer(tmp_path):
    exec(IMPORTER, module := {})
    chat = {"chat_id": "7", "turns": [{"from": "human", "text": "Hi"}, {"from": "bot", "text": "Hello"}, {}]}
    (file := tmp_path / "chat.json").write_text(json.dumps(chat))
    events = []

    module["detect"](file, chat).read(Recording(events.append))

    assert [type(event) for event in events] == [Message, Message, Raw]
    assert [(event.role, event.text) for event in events[:2]] == [("user", "Hi"), ("agent", "Hello")]
    assert module["detect"](file, {"turns": []}) is None
