"""Says where finished trials will be sent."""

from evalweb.cli.common import say


def say_destinations(*, worker: bool = False) -> None:
    from evalweb.reports.exporters.sending import destinations_in_words

    if words := destinations_in_words(worker=worker):
        say(words)
