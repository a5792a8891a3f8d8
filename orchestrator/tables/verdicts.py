"""Whether the record supports each of a table's claims."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from orchestrator.manifest import TIMES, Cell, Comparison, TableManifest
from orchestrator.planning.limits import MAX_SEEDS
from orchestrator.tables.intervals import ALPHA, Estimate, holm, over_classes
from trainers.common.words import counted
from trainers.storage.records import EvaluationRecord

Records = Mapping[str, EvaluationRecord]
Pair = tuple[EvaluationRecord, EvaluationRecord]
SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "undecided"


@dataclass(frozen=True)
class Finding:
    comparison: Comparison
    measure: str
    # Seeds that both cells have.
    seeds: int
    # The row less its rival, in points or seconds.
    difference: float | None = None
    ci95: float | None = None
    # After Holm's correction. None where nothing was tested, and `reason` says why.
    p_value: float | None = None
    verdict: str = UNDECIDED
    reason: str = ""
    # The interval over classes too. The verdict does not rest on it.
    ci95_classes: float | None = None
    # About how many further seeds would decide it. None where that cannot be told, or none would.
    more_seeds: int | None = None
    # What follows the label of each of the table's rows, such as " (transductive)".
    marks: Mapping[str, str] = field(default_factory=dict)
    # Whether the differences are of single test images, as in classification.
    by_image: bool = False

    @property
    def is_open(self) -> bool:
        """Whether it was tested, and the test could not tell."""
        return self.verdict == UNDECIDED and self.p_value is not None


def observed(record: EvaluationRecord, measure: str) -> list[float]:
    """A figure for each test episode, or one time in seconds."""
    if measure == "accuracy":
        return record.episode_accuracies
    if measure not in TIMES:
        return record.scores.get(measure, [])
    *earlier, last = record.stage_seconds
    return [{"training": last, "testing": record.test_seconds, "agent": sum(earlier)}[measure]]


def has(record: EvaluationRecord, measure: str) -> bool:
    """A score against true parts needs two episodes that show some, for its interval."""
    return measure in TIMES or len(observed(record, measure)) > 1


def done(cell: Cell, records: Records) -> list[EvaluationRecord]:
    """A record for each seed that has its figure."""
    found = (records[each] for each in cell.evaluations if each and each in records)
    return [record for record in found if has(record, cell.measure)]


def mean_of(cell: Cell, records: Records) -> float:
    return float(np.mean([np.mean(observed(x, cell.measure)) for x in done(cell, records)]))


def paired(cell: Cell, rival: Cell, records: Records) -> list[Pair]:
    """The seeds that both cells have."""
    seeds = zip(cell.evaluations, rival.evaluations, strict=False)
    pairs = [(records[a], records[b]) for a, b in seeds if a and b and {a, b} <= records.keys()]
    return [pair for pair in pairs if all(has(each, cell.measure) for each in pair)]


def differences(pairs: list[Pair], measure: str) -> NDArray[np.float64]:
    """[seeds, episodes]"""
    return np.array([np.subtract(observed(a, measure), observed(b, measure)) for a, b in pairs])


def _null(finding: Finding) -> float:
    """The difference at which the claim only just holds. Less time is better."""
    return finding.comparison.margin * (1 if finding.measure in TIMES else -1)


def _tested(finding: Finding, gaps: NDArray[np.float64], analyses: list[int]) -> Finding:
    """With analyses, each has an equal share of the error rate, so any of them may decide."""
    counts = [count for count in analyses if count <= len(gaps)] or [len(gaps)]
    estimates = [Estimate.of(gaps[:count]) for count in counts]
    p_value, mean = min((each.p_value(_null(finding)), each.mean) for each in estimates)
    holds = mean < _null(finding) if finding.measure in TIMES else mean > _null(finding)
    p_value = min(1.0, p_value * max(1, len(analyses)))
    return replace(finding, p_value=p_value, verdict=SUPPORTED if holds else CONTRADICTED)


def _uncorrected(
    comparison: Comparison, cell: Cell, rival: Cell, table: TableManifest, records: Records
) -> tuple[Finding, Estimate | None]:
    pairs, measure = paired(cell, rival, records), cell.measure
    finding = Finding(comparison, measure, len(pairs), by_image=cell.classifies)
    if not pairs:
        return replace(finding, reason="missing"), None
    if all(a is b for a, b in pairs):
        return replace(finding, reason="the rows are one evaluation"), None
    gaps, classes = differences(pairs, measure), table.classes_of(cell)
    estimate = Estimate.of(gaps)
    finding = replace(
        finding,
        difference=estimate.mean,
        ci95=estimate.half_width(),
        ci95_classes=over_classes(gaps, classes),
    )
    if len(pairs) == 1:
        return replace(finding, reason="one seed"), None
    if measure in TIMES and len({each.hardware for pair in pairs for each in pair}) > 1:
        return replace(finding, reason="different hardware"), None
    return _tested(finding, gaps, table.interim_analyses), estimate


def _undecided(finding: Finding, estimate: Estimate, alpha: float) -> Finding:
    gap = abs(estimate.mean - _null(finding))
    for count in range(finding.seeds + 1, MAX_SEEDS + 1):
        if (estimate.with_seeds(count).half_width(alpha) or 0) < gap:
            more = count - finding.seeds
            reason = f"about {counted(more, 'more seed')} would decide it"
            return replace(finding, verdict=UNDECIDED, reason=reason, more_seeds=more)
    return replace(finding, verdict=UNDECIDED, reason="too close for more seeds to decide")


def judge(table: TableManifest, records: Records) -> list[Finding]:
    """A comparison whose cells --only left out is not listed, but counts in the correction."""
    cells = {(cell.row, cell.column): cell for cell in table.cells}
    found: list[tuple[Finding, Estimate | None]] = []
    for each in table.comparisons:
        cell, rival = cells.get((each.row, each.column)), cells.get((each.against, each.column))
        if cell and rival:
            found.append(_uncorrected(each, cell, rival, table, records))
        elif not each.column:
            found.append(
                (Finding(each, "accuracy", 0, reason="this table has no such cells"), None)
            )
    p_values = [each.p_value or 1.0 for each, _ in found if each.comparison.column]
    declared = sum(bool(each.column) for each in table.comparisons)
    corrected = holm(p_values + [1.0] * (declared - len(p_values)))
    # What Holm's next step asks of the strongest comparison that is left.
    alpha = ALPHA / max(1, sum(p >= ALPHA for p in corrected)) / max(1, len(table.interim_analyses))
    findings, remaining = [], iter(corrected)
    for finding, estimate in found:
        p_value = next(remaining) if finding.comparison.column else None
        if estimate and p_value is not None:
            finding = replace(finding, p_value=p_value)
            if p_value >= ALPHA:
                finding = _undecided(finding, estimate, alpha)
            elif (finding.ci95_classes or 0) > abs(estimate.mean - _null(finding)):
                finding = replace(finding, reason="on these classes only")
        findings.append(finding)
    return findings
