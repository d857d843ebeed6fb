"""`burnish demo`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import Call
from burnish.cli.improve import show_cycles
from burnish.cli.scaffold.examples import CONFIG, copy_example, update_config
from burnish.core.errors import InputError
from burnish.core.progress import log

_LOGS = "made_up_logs.jsonl"
# Whole conversations in the sandbox, and a full measurement afterwards, would more than double the model calls.
_QUICKER = {"sandbox": None, "measure_count": 4}


def demo(
    call: Call,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default burnish-demo, or burnish-demo-hosted.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A hosted model, in place of the local one. It needs its key.")
    ] = None,
) -> None:
    """Copy a flawed example agent, and repair it with one cycle."""
    from burnish.api.cycle import cycle_options
    from burnish.core.config import OVERRIDES
    from burnish.core.store import make_untracked_folder
    from burnish.models.names import LOCAL_PREFIX

    # A shell that is set up for a deployment must not point the demo at its store.
    for variable in OVERRIDES.values():
        os.environ.pop(variable, None)
    # A hosted model gets the agent that converses and writes, which is beyond the small local model.
    is_hosted = bool(model and not model.startswith(LOCAL_PREFIX))
    folder = folder or Path("burnish-demo-hosted" if is_hosted else "burnish-demo")
    marker, logs = folder / ".burnish" / "demo", folder / _LOGS
    if not marker.exists():
        copy_example("desk" if is_hosted else "policy", folder)
        update_config(folder, _QUICKER if is_hosted else {})
        make_untracked_folder(marker.parent)
        marker.touch()
    if model and is_hosted != logs.exists():
        raise InputError(f"{folder} holds the demo for another kind of model. Name a new folder: burnish demo DIR")
    if model:
        update_config(folder, {"model_id": model})
    call.named_config = folder / CONFIG
    log.info("The demo is in %s. If it is interrupted, the same command continues it.", folder)
    options = cycle_options([logs] if logs.exists() else [], None, None, False)
    show_cycles(call, options, count=1, auto=False, resume=True)
