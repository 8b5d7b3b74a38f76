"""`{% load exporters %}`: where finished trials will be sent."""

from django import template

from evalweb.reports.exporters.sending import destinations_in_words

register = template.Library()
register.simple_tag(destinations_in_words, name="destinations")
