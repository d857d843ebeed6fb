"""Where telemetry goes. Like OpenTelemetry's own providers, this is set once for the process."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from burnish.telemetry.export import Export
    from burnish.telemetry.metrics import Metrics


@dataclass
class Outputs:
    started: bool = False
    export: "Export | None" = None
    metrics: "Metrics | None" = None
    json_lines: bool = False
    """Events also go to standard output, where Cloud Logging reads them."""


OUTPUTS = Outputs()
