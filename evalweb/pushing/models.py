"""What a server keeps about pushes."""

from django.db import models

from evalweb.accounts.models import User
from evalweb.experiments.models import Experiment
from evalweb.traces.models import Trace


class Push(models.Model):
    """Marks an experiment that ran elsewhere. Only whoever pushed it may push more of it."""

    experiment = models.OneToOneField(Experiment, models.CASCADE, primary_key=True, related_name="push")
    by = models.ForeignKey(User, models.PROTECT, related_name="+")
    at = models.DateTimeField(auto_now=True)
    # Of all its rows as they last came, which spares sending the same again.
    fingerprint = models.TextField()
    # The experiment's revision there and here, when its trials were last the same in both.
    their_revision = models.PositiveIntegerField()
    our_revision = models.PositiveIntegerField()
    # As they last came, to tell a change there from one made here.
    their_note = models.TextField(blank=True)
    their_archived = models.BooleanField()
    # Whether the suite's tasks became those of this push.
    led = models.BooleanField()

    def __str__(self) -> str:
        return f"{self.experiment_id} by {self.by}"


class Part(models.Model):
    """Of a parcel that is too large for one request. In the database, which all web processes share."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    parcel = models.CharField(max_length=32)
    start = models.BigIntegerField()
    content = models.BinaryField()
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "parcel", "start"], name="one_part_per_start")]

    def __str__(self) -> str:
        return f"{self.parcel} from byte {self.start}"


class Upload(models.Model):
    """Shows that someone has a blob's content. It does not keep the blob."""

    digest = models.TextField()
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    # It belongs to a pushed experiment, which everyone may read.
    public = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "user"], name="one_upload_per_user")]

    def __str__(self) -> str:
        return self.digest[:7]


class Arrival(models.Model):
    """A trace that came ahead of its experiment. Nobody sees it until the experiment is here too."""

    trace = models.OneToOneField(Trace, models.CASCADE, primary_key=True, related_name="+")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    # The trace is whole once its `last_seq` is this.
    events = models.PositiveIntegerField()
    at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.trace_id
