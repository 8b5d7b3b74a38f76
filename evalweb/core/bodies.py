"""How large a request's body may be."""

from runners import limits

_READ_WHOLE = ("application/json", "application/x-www-form-urlencoded", "text/")
# For the headings between an upload's files.
_WRAPPING_BYTES = 10**6


def too_large(content_type: str, size: int) -> str:
    """The refusal of such a body; empty if it is within its limit."""
    if content_type.strip().lower().startswith(_READ_WHOLE):
        return fields_too_large() if size > limits.REQUEST_BYTES else ""
    if size > limits.UPLOAD_BYTES + _WRAPPING_BYTES:
        return f"An upload holds at most {limits.UPLOAD_BYTES // 10**6} MB. Send less at a time."
    return ""


def fields_too_large() -> str:
    return f"A form or a JSON body holds at most {limits.REQUEST_BYTES // 10**6} MB. Send less at a time."
