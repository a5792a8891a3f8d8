"""The choices in a Label Studio export, JSON or JSON-MIN, as the table that its CSV would be."""

import json
from pathlib import Path
from typing import Any

from trainers.data.photos.csv_table import NoHeader, Table
from trainers.data.photos.keypoint_exports import expecting, label_studio_image
from trainers.errors import Refusal

HEADING = "choice"


def _choice(task: dict[str, Any]) -> str:
    if "annotations" not in task:
        found = task.get(HEADING, "")
        return found if isinstance(found, str) else json.dumps(found)
    kept = [each for each in task["annotations"] if not each.get("was_cancelled")]
    values = [x.get("value", {}) for each in kept[-1:] for x in each["result"]]
    choices = [str(choice) for value in values for choice in value.get("choices", ())]
    return json.dumps({"choices": choices}) if choices[1:] else "".join(choices)


def choices_table(file: Path) -> Table:
    """A task's number stands for its line. Raises NoHeader if it is about something else."""
    try:
        with expecting("a Label Studio export"):
            tasks = json.loads(file.read_text(encoding="utf-8-sig"))
            rows = [{"image": label_studio_image(x), "label": _choice(x)} for x in tasks]
    except Refusal as refusal:
        raise NoHeader(str(refusal)) from refusal
    return Table(list(enumerate(rows, start=1)), "", ["image", HEADING])
