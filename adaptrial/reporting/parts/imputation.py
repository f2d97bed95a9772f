"""The prespecified multiple imputation, which stands beside the tipping points."""

from adaptrial.analysis import FinalAnalysis
from adaptrial.analysis.imputation import printing
from adaptrial.reporting.cells import endpoint_measure, name_for
from adaptrial.reporting.document import Document


def write(document: Document, result: FinalAnalysis) -> None:
    trial = result.protocol
    for name, found in result.planned_imputations.items():
        document.text(" ".join(found.notes), lead=printing.lead(trial, name))
        if found.rows:
            document.printed(
                name_for("multiple_imputation", name),
                f"The {endpoint_measure(trial, name)}, by multiple imputation.",
                found.estimates,
                printing.table(found.protocol, found.rows),
                printing.footnote(found.rows),
            )
