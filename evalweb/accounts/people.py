"""The people of this data folder, and what admins may change about them."""

import re

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from evalweb.accounts.models import Invitation, Role, User
from evalweb.accounts.sessions import end_sessions
from evalweb.accounts.tokens import OWNER, owner
from evalweb.core.ids import NotFound
from evalweb.core.people import local_user
from evalweb.core.storable import storable
from runners.failures import InputError

LONGEST_NAME = 40
# No person: what is private to this account is seen by none, such as the traces of an unfinished push.
NOBODY = "(nobody)"
# What can follow an @ in a comment.
_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]*[a-z0-9])?")


def everyone() -> QuerySet[User]:
    return User.objects.exclude(username=NOBODY).order_by("-is_active", "-is_superuser", "username")


def find_person(name: str) -> User:
    if name == OWNER:
        return owner()
    if not (user := everyone().filter(username=storable(name).lower()).first()):
        raise NotFound(f'Nobody here is called "{storable(name)}". The People page lists everyone.')
    return user


def is_taken(name: str) -> bool:
    # What the owner does is recorded under their name on this machine.
    return name in (OWNER, local_user().lower()) or User.objects.filter(username=name).exists()


def free_name(wanted: str) -> str:
    name = wanted.strip().lower()
    if not _NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        raise InputError(
            f"A name has up to {LONGEST_NAME} letters (a to z) and digits, with . _ or - only between them."
        )
    if is_taken(name):
        raise InputError(f'The name "{name}" is taken. Choose another.')
    return name


def lock_people() -> None:
    """Makes changes to people take turns, until the transaction ends."""
    User.objects.select_for_update().get(pk=owner().pk)


def parse_role(given: str) -> Role:
    if given not in Role.values:
        raise InputError(f'There is no role "{given}". Choose viewer, member or admin.')
    return Role(given)


@transaction.atomic
def change_person(
    name: str,
    *,
    by: User,
    role: str | None = None,
    may_launch: bool | None = None,
    active: bool | None = None,
) -> User:
    """Changes only what is given."""
    lock_people()
    user = find_person(name)
    if user.is_superuser:
        raise InputError("The data folder's owner can always do everything, so that cannot be changed.")
    was_admin = user.is_active and user.role == Role.ADMIN
    user.role = user.role if role is None else parse_role(role)
    user.may_launch = user.may_launch if may_launch is None else may_launch
    user.is_active = user.is_active if active is None else active
    user.save(update_fields=["role", "may_launch", "is_active"])
    if was_admin and not (user.is_active and user.role == Role.ADMIN):
        # The owner does not count, since getting in as the owner takes a shell on the server.
        admins = User.objects.filter(role=Role.ADMIN, is_active=True, is_superuser=False)
        if not by.is_superuser and not admins.exists():
            raise InputError(f"{user} is the last admin. Make someone else an admin first.")
        Invitation.objects.filter(created_by=user).delete()
    if not user.is_active:
        # For good: reactivating a person must not bring an old session, token or link back.
        end_sessions(user)
        user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
        Invitation.objects.filter(user=user).delete()
    return user
