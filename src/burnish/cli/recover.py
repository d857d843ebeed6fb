"""`burnish recover`."""

from burnish.cli.common import Call


def recover(call: Call) -> None:
    """Go on without a damaged golden set, privacy key or rejected version. Nothing is deleted."""
    from burnish.privacy.key import replace_lost_key

    project = call.project
    losses = [*project.golden.restore(), *replace_lost_key(project.store), *project.registry.give_up_rejected()]
    call.show({"given_up": losses}, "\n".join(losses) or "Nothing needs to be given up.")
