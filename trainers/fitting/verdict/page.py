"""The page about a fit."""

import base64
from pathlib import Path

from trainers.common.templates import template
from trainers.fitting.fitted import Fitted
from trainers.fitting.outputs import GENERATOR
from trainers.fitting.verdict.report import Fit

# Of suspects, of mistakes, of objects, and of the photos of an object.
MOST_SHOWN = 24
# With more classes, the page lists the commonest confusions alone. So does a narrow screen.
LARGEST_MATRIX = 100


def to_html(fit: Fit, fitted: Fitted, root: Path) -> str:
    examples = fitted.examples
    rows = {root / name: row for row, name in enumerate(examples.files)}

    def photo(path: Path) -> dict[str, object]:
        row = rows[path]
        source = f"data:image/jpeg;base64,{base64.b64encode(examples.copies[row]).decode()}"
        return {"source": source, "name": examples.files[row], "aspect": examples.aspects[row]}

    counts = fit.confusion.counts.most_common() if fit.confusion else []
    return template(Path(__file__).with_name("page.html")).render(
        fit=fit,
        config=fitted.learner.config,
        mistakes=[(*pair, count) for pair, count in counts if len(set(pair)) > 1],
        photo=photo,
        generator=GENERATOR,
        most=MOST_SHOWN,
        largest_matrix=LARGEST_MATRIX,
    )
