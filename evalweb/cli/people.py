"""Invitations and tokens. Whoever has a shell on the data folder acts as its owner."""

from typing import Annotated

import typer

from evalweb.cli.common import Json, Yes, command, console, plain, print_json, say

app = typer.Typer()
token_app = typer.Typer(
    help="Tokens for the API and the sign-in link.",
    epilog="Example: evalweb token create --name ci",
    no_args_is_help=True,
)
app.add_typer(token_app, name="token")


@app.command(epilog="Example: evalweb invite --role member --launch")
def invite(
    role: Annotated[str, typer.Option(metavar="NAME", help="viewer, member or admin.")] = "member",
    launch: Annotated[
        bool, typer.Option("--launch", help="Let them launch runs, and so run commands on the workers.")
    ] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Whom it is for.")] = "",
    days: Annotated[int, typer.Option(metavar="N", help="How long the link works.")] = 7,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Make a link with which one person joins the dashboard."""
    with command(as_json):
        from evalweb.accounts import invitations
        from evalweb.accounts.documents import link_document
        from evalweb.accounts.tokens import owner
        from evalweb.core.address import is_loopback

        link = invitations.invite(by=owner(), role=role, may_launch=launch, note=note, days=days)
        if as_json:
            print_json(link_document(link).model_dump(mode="json"))
        else:
            print(link.url)
        say(f"It works once, until {link.invitation.expires_at:%Y-%m-%d %H:%M} UTC.", style="dim")
        if is_loopback(link.url):
            say("Only this machine can open it. See `evalweb serve --host` and EVALWEB_PUBLIC_URL.")


@token_app.command(epilog="Example: evalweb token create --name ci")
def create(
    name: Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")] = "command line",
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Make a token that acts for the data folder's owner. It is shown only this once."""
    with command(as_json):
        from evalweb.accounts.tokens import create_token

        token = create_token(name=name)
        if as_json:
            print_json({"token": token})
        else:
            print(token)


@token_app.command("list", epilog="Example: evalweb token list --user owner")
def list_tokens(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Default: everyone's.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """List the tokens that work."""
    with command(as_json):
        from evalweb.accounts.documents import token_document
        from evalweb.accounts.people import find_person
        from evalweb.accounts.tokens import live_tokens
        from evalweb.cli.report import table

        tokens = [token_document(token) for token in live_tokens(find_person(user) if user else None)]
        if as_json:
            print_json({"tokens": [token.model_dump(mode="json") for token in tokens]})
        elif not tokens:
            say("There are no tokens. `evalweb token create` makes one.")
        else:
            rows = table("Id", "Name", "Of", "Made", "Last used (UTC)")
            for token in tokens:
                used = f"{token.last_used_at:%Y-%m-%d %H:%M}" if token.last_used_at else "never"
                rows.add_row(
                    str(token.id), plain(token.name), token.user, f"{token.created_at:%Y-%m-%d}", used
                )
            console().print(rows)


@token_app.command(epilog="Example: evalweb token revoke 3")
def revoke(
    token_id: Annotated[int, typer.Argument(metavar="ID", help="From `evalweb token list`.")],
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """End a token, with the sessions and websockets that rest on it."""
    with command(as_json):
        from evalweb.accounts.tokens import revoke_token

        revoke_token(token_id)
        if as_json:
            print_json({"revoked": token_id})
        say(f"Token {token_id} is revoked.")
