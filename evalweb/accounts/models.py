from django.contrib.auth.models import AbstractUser
from django.db import models

from evalweb.accounts.permissions import Permission


class Role(models.TextChoices):
    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"


class User(AbstractUser):
    """Someone who can sign in. The data folder's owner, made on first use, is the only superuser."""

    role = models.CharField(max_length=10, choices=Role, default=Role.VIEWER)
    may_launch = models.BooleanField(default=False)
    # The provider and its id for this person, if they joined through OpenID Connect.
    oidc_identity = models.TextField(blank=True)
    # Raising it ends all of their sessions.
    session_epoch = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["oidc_identity"], condition=~models.Q(oidc_identity=""), name="one_user_an_identity"
            )
        ]

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}{self.session_epoch or ''}"

    @property
    def may_set_password(self) -> bool:
        # Otherwise a password would outlive the person's account at their provider.
        return self.has_usable_password() or not self.oidc_identity

    def can(self, permission: Permission) -> bool:
        granted = {
            Permission.VIEW: True,
            Permission.TRIAGE: self.role in (Role.MEMBER, Role.ADMIN),
            Permission.LAUNCH: self.may_launch,
            Permission.ADMIN: self.role == Role.ADMIN,
        }
        return self.is_active and (self.is_superuser or granted[permission])


class Token(models.Model):
    """Stands for its user in a sign-in link or a Bearer header. Only the secret's hash is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=200)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True)
    # The row stays, to refuse the sessions that began with it.
    revoked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class Invitation(models.Model):
    """A link that works once: to join or, with a `user`, to choose a new password. Only its hash is kept."""

    digest = models.CharField(max_length=64, unique=True)
    note = models.CharField(max_length=200, blank=True)
    role = models.CharField(max_length=10, choices=Role, default=Role.VIEWER)
    may_launch = models.BooleanField(default=False)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    created_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.note or f"invitation {self.pk}"


class SignInAttempt(models.Model):
    """A recent try that failed or is still being checked."""

    # A hash, since people type passwords into the name's field.
    name_digest = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"{self.address} at {self.at}"


class TeamKey(models.Model):
    """One row: the key with which every web process signs sessions."""

    key = models.TextField()

    def __str__(self) -> str:
        return "the team's key"
