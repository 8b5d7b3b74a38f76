"""Watches a model call, and turns it into an event."""

import json
import logging
import secrets
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from runners.bridge.backend_errors import fit_to_show, without_secrets
from runners.bridge.exchange import BackendError, Call, Delta, Finish, Json, Reasoning, Text
from runners.bridge.history import RequestHistory
from runners.bridge.protocols import ApiProtocol
from runners.events import Emit, ModelCall, Usage

logger = logging.getLogger(__name__)

_HEAD_START_S = 0.003


class OpenCall:
    """Ends with its block at the latest: as failed on a `BackendError`, as aborted on any other exception."""

    def __init__(
        self, protocol: ApiProtocol, model: str, body: Json, *, on_end: Callable[["OpenCall"], None]
    ) -> None:
        self.protocol = protocol
        self.model = model
        self.body = body
        self._on_end = on_end
        self._started = time.monotonic()
        self._said: list[Text | Reasoning | Call] = []
        self._finish: Finish | None = None
        self.usage: Usage | None = None
        self.error: BackendError | None = None
        self.aborted = False
        self.ended_at: float | None = None
        self.first_token_s: float | None = None
        self.total_s = 0.0

    def __enter__(self) -> "OpenCall":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.end(error)

    def observe(self, *deltas: Delta) -> None:
        for delta in deltas:
            if isinstance(delta, Usage):
                self.usage = delta
            elif isinstance(delta, Finish):
                self._finish = delta
            elif self.first_token_s is None:
                self.first_token_s = time.monotonic() - self._started
            if isinstance(delta, Text | Reasoning | Call):
                self._said.append(delta)

    def end(self, error: BaseException | None = None) -> None:
        if self.ended_at is None:
            self.ended_at, self.total_s = time.time(), time.monotonic() - self._started
            self.error = error if isinstance(error, BackendError) else None
            self.aborted = error is not None and self.error is None
            self._on_end(self)

    @property
    def tool_calls(self) -> list[Call]:
        return [delta for delta in self._said if isinstance(delta, Call)]

    def response(self) -> Json:
        return {
            "text": "".join(delta.text for delta in self._said if isinstance(delta, Text)),
            "reasoning": "".join(delta.text for delta in self._said if isinstance(delta, Reasoning)),
            "calls": [asdict(call) for call in self.tool_calls],
            "finish": self._finish and self._finish.name.lower(),
        }


class Recorder:
    """Emits on a thread of its own, in the order in which calls end, so that no stream waits for it."""

    def __init__(self, emit: Emit, history: RequestHistory, *, secrets: Sequence[str]) -> None:
        self._emit = emit
        self._history = history
        self._secrets = secrets
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="bridge-events")

    def record(self, call: OpenCall) -> None:
        self._thread.submit(self._write, call)

    def close(self) -> None:
        """Returns once every call has been emitted."""
        self._thread.shutdown()

    def _write(self, call: OpenCall) -> None:
        # The reply's end is still on its way, and would have to wait for the interpreter.
        time.sleep(_HEAD_START_S)
        try:
            self._emit(self._event(call))
        except Exception:
            logger.error(
                "A model call could not be recorded\n%s",
                without_secrets(traceback.format_exc(), self._secrets),
            )

    def _event(self, call: OpenCall) -> ModelCall:
        call_id = f"mdl_{secrets.token_hex(8)}"
        return ModelCall(
            at=call.ended_at or time.time(),
            id=call_id,
            protocol=call.protocol.value,
            model=fit_to_show(call.model),
            status=call.error.status if call.error else None if call.aborted else 200,
            error=call.error.message if call.error else "",
            aborted=call.aborted,
            request=self._scrubbed(self._history.difference(call_id, call.body)),
            response=self._scrubbed(call.response()),
            usage=call.usage,
            first_token_s=call.first_token_s,
            total_s=call.total_s,
        )

    def _scrubbed(self, value: Json) -> Json:
        scrubbed: Json = json.loads(without_secrets(json.dumps(value), self._secrets))
        return scrubbed
