"""Only one command at a time may run a cycle or rewrite its records."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from burnish.errors import ConflictError
from burnish.store import make_untracked_folder
from burnish.stores import is_remote
from burnish.unattended.lease import Leases

if TYPE_CHECKING:
    from burnish.project import Project


def only_cycle(project: "Project") -> AbstractContextManager[object]:
    if is_remote(project.config.store):
        return Leases(project.store).for_command()
    make_untracked_folder(project.local_folder)
    try:
        return FileLock(project.local_folder / ".cycle.lock", timeout=0).acquire()
    except Timeout as error:
        raise ConflictError(f"Another cycle is running in {project.local_folder}.") from error
