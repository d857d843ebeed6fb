"""Only one command at a time may run a cycle or rewrite its records."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from burnish.cloud.unattended.lease import Leases
from burnish.core.errors import ConflictError
from burnish.core.store import make_untracked_folder
from burnish.wiring.stores import is_remote

if TYPE_CHECKING:
    from burnish.wiring.project import Project


def only_cycle(project: "Project") -> AbstractContextManager[object]:
    if is_remote(project.config.store):
        return Leases(project.store).for_command()
    make_untracked_folder(project.local_folder)
    try:
        return FileLock(project.local_folder / ".cycle.lock", timeout=0).acquire()
    except Timeout as error:
        raise ConflictError(f"Another cycle is running in {project.local_folder}.") from error
