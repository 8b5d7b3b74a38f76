"""A row is a module with `measure(bench: Bench) -> Iterator[Result]`, and its name in ROWS."""

ROWS = (
    "start_up",
    "trials",
    "large_repo",
    "bridge",
    "first_step",
    "first_rows",
    "live",
    "pages",
    "install",
    "scaling",
)
