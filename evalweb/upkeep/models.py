from django.db import models


class Released(models.Model):
    """A blob that a pruned row named. The row stays until the blob is removed, or found to be in use."""

    digest = models.CharField(primary_key=True, max_length=64)

    def __str__(self) -> str:
        return self.digest[:12]
