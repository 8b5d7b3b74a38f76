"""The parts of the fault drill. docs/failures.md has its method."""
