"""`jitney chat`: a conversation with a crew."""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from jitney.cli import options
from jitney.cli.invocation import Commands, Invocation

commands = Commands()


@commands.add()
async def chat(
    invocation: Invocation,
    connect: Annotated[bool, Option("--connect", help="Talk to a running crew, through its bus and store.")] = False,
    url: Annotated[
        str, Option("--url", metavar="URL", help="Talk to this HTTP API, with the token in JITNEY_TOKEN.")
    ] = "",
    playbook: options.Playbook = "",
    skills: options.Skills = None,
    attachments: options.Attachments = None,
    folder: Annotated[Path, Option("--to", metavar="FOLDER", help="Where to save replies' files.")] = Path("downloads"),
    conversation: options.Conversation = "",
    tenant: options.Tenant = "",
    user: options.User = "",
    zone: options.Zone = "",
) -> int:
    """Hold a conversation. In a pipe, each line is a message.

    Without --connect or --url, every role runs in this process.
    """
    from jitney.cli.chat.session import hold_chat
    from jitney.cli.submissions import request_from_flags

    shared = request_from_flags("", playbook, skills, None)
    shared = replace(shared, tenant=tenant, user=user, conversation=conversation, zone=zone)
    return await hold_chat(invocation, shared, attachments or [], folder, url=url, is_embedded=not connect)
