"""One visit's place in the Lab."""

from dataclasses import dataclass

from inspector import LabReport, PassReport
from inspector.lab.api import SchemeResult


@dataclass
class Workbench:
    run: object = None  # stands for the run that may still report
    report: LabReport | None = None
    scheme: str | None = None  # whose outputs and errors are drawn
    batch: int | None = None  # whose latency the errors are drawn against
    upload: str | None = None  # the path of a file of activations
    timing: object = None  # as `run`, for the whole catalogue
    timed: PassReport | None = None

    @property
    def focus(self) -> SchemeResult | None:
        """The result that was picked, or else the first."""
        results = self.report.results if self.report else ()
        return min(results, key=lambda result: result.scheme != self.scheme, default=None)
