"""`burnish bundle`, `deploy` and `doctor`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from burnish.cli.common import DEFAULT_CONFIG, Call
from burnish.core.errors import ServiceError, missing_extra


def bundle(
    call: Call,
    out_dir: Path,
    python_version: Annotated[
        str | None, typer.Option(metavar="X.Y", help="The functions' Python.", show_default="this one")
    ] = None,
) -> None:
    """Write the functions' source to a folder: Burnish, the agent and their pinned requirements."""
    try:
        from burnish.cloud.bundle import build, require_replaceable
    except ImportError as error:
        raise missing_extra("burnish bundle", "deploy") from error

    require_replaceable(out_dir)
    version = python_version or f"{sys.version_info.major}.{sys.version_info.minor}"
    built = build(call.named_config or DEFAULT_CONFIG, version)
    built.write(out_dir)
    call.show(
        {
            "folder": out_dir,
            "python_version": version,
            "files": sorted(built.files),
            "requirements": built.pins,
            "left_out": built.left_out,
        },
        f"{out_dir} holds {len(built.files)} files ({built.size / 2**20:.1f} MB), "
        f"and pins {len(built.pins)} packages for Python {version}.",
    )


def deploy(call: Call) -> None:
    """Build the bundle and roll it out to the functions that Terraform made."""
    from burnish.cloud.settings import Settings

    try:
        from burnish.cloud import deploy as deploying
    except ImportError as error:
        raise missing_extra("burnish deploy", "deploy") from error

    result = deploying.deploy(call.named_config or DEFAULT_CONFIG, Settings.from_environment())
    total = len(result.deployed) + len(result.failed)
    summary = f"Deployed {result.source} to {len(result.deployed)} of {total} functions."
    call.show(result, "\n".join([summary, *(f"  {cause}" for cause in result.failed.values())]))
    if result.failed:
        raise ServiceError(f"Not deployed: {', '.join(result.failed)}. It is safe to run the deploy again.")


def doctor(call: Call) -> None:
    """Check the set-up here and, when PROJECT_ID is set, on Google Cloud. It changes nothing."""
    from burnish.cli.setup_checks import check_setup
    from burnish.cloud.doctor import as_text

    in_cloud = bool(os.environ.get("PROJECT_ID"))
    options = ["--agent-config", str(call.named_config)] if call.named_config else []
    options += ["--env", "cloud.env"] if in_cloud else []
    findings = [
        finding.model_copy(update={"fix": " ".join([finding.fix, *map(shlex.quote, options)])})
        if finding.fix and finding.fix.startswith("burnish ")
        else finding
        for finding in check_setup(call.named_config or DEFAULT_CONFIG, in_cloud)
    ]
    healthy = all(finding.status == "ok" for finding in findings)
    scope = "" if in_cloud else "\nGoogle Cloud was not checked. To check a deployment, pass --env cloud.env."
    call.show({"healthy": healthy, "cloud": in_cloud, "checks": findings}, as_text(findings) + scope)
    if not healthy:
        raise typer.Exit(1)
