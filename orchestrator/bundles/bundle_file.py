"""A bundle: a sweep's results as one small JSON file, with no images and no weights."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, get_args

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from orchestrator.manifest import Manifest, upgrade
from orchestrator.rendering.page import to_html
from orchestrator.tables.aggregate import compile_table, evaluations_frame
from orchestrator.tracking.trial_facts import (
    COMMIT_TAG,
    DIRTY_TAG,
    SOURCE_TAG,
    VERSION_TAG,
    tags_under,
)
from trainers.common.files import require_writable, write_text
from trainers.common.formats import check_format
from trainers.common.source_files import as_bytes, digest_of
from trainers.config import Config
from trainers.errors import Refusal
from trainers.options import options_of
from trainers.storage.records import EvaluationRecord

# Raised when the fields of the manifest or the evaluation record change too, as it holds both.
# 5 added the plugins' source.
BUNDLE_FORMAT = 5
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
FORMAT_KEY = "bundle_format"
MOST_BYTES = 100_000_000
TOO_LARGE = f"over {MOST_BYTES // 10**6} MB, the limit for a bundle."
PROVENANCE = (
    *("budget", "data_fingerprint", "plugin_source", "hardware"),
    *("first_stage_trial_id", "teacher_trial_id"),
    *("resumed", "step_mode", "nondeterministic", COMMIT_TAG, DIRTY_TAG),
)

Id = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
# Within what MLflow takes, so that no import stops half way.
Key = Annotated[str, Field(pattern=r"^\w[\w. :-]*(/\w[\w. :-]*)*$", max_length=250)]
Text = Annotated[str, Field(max_length=5000)]


def is_provenance(tag: str) -> bool:
    """Not the remote's address, as a bundle may go to a blind review."""
    return tag in PROVENANCE or tag.startswith((VERSION_TAG, SOURCE_TAG))


@dataclass(frozen=True)
class SharedTrial:
    trial_id: Id
    name: Text
    options: dict[Key, Text]
    provenance: dict[Key, Text]
    figures: dict[Key, float]
    # Validation accuracy by step.
    curve: dict[Annotated[int, Field(ge=0, lt=2**31)], float]
    evaluations: list[EvaluationRecord]

    def plugins(self) -> dict[str, str]:
        """The digest of each one's source, by its module."""
        return tags_under(SOURCE_TAG, self.provenance)


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    trials: list[SharedTrial]
    # Each plugin's files, by their digest. Nothing here ever runs them.
    sources: dict[Id, dict[str, str]] = field(default_factory=dict)

    def records(self) -> dict[str, EvaluationRecord]:
        return {each.evaluation_id: each for trial in self.trials for each in trial.evaluations}


def check_destination(path: Path) -> None:
    require_writable(path.parent, "Give --export another file.")
    if path.is_file():
        with path.open("rb") as stream:
            if FORMAT_KEY.encode() in stream.read(100):
                return
    if path.exists():
        raise Refusal(f"{path} exists and is not a bundle. Give --export another file.")


def write_bundle(bundle: Bundle, path: Path) -> None:
    text = json.dumps({FORMAT_KEY: BUNDLE_FORMAT, **asdict(bundle)}, separators=(",", ":"))
    # A line for each trial keeps a repository's diffs readable.
    text = text.replace('{"trial_id":', '\n{"trial_id":') + "\n"
    if len(text) > MOST_BYTES:
        raise Refusal(f"{path} would be {TOO_LARGE} Export it in parts, with --only.")
    write_text(path, text)


def _check_record(record: EvaluationRecord, trial: SharedTrial) -> None:
    TypeAdapter(Id).validate_python(record.evaluation_id)
    possible = all(0 <= right <= record.queries_an_episode for right in record.correct)
    possible &= all(0 <= right <= asked > 0 for right, asked in record.by_class.values())
    if record.trial_id != trial.trial_id or record.pictures or not possible:
        raise ValueError(f"evaluation {record.evaluation_id} is not one that a trial can give")
    for name, declared in options_of(Config).items():
        is_text = isinstance(declared.default, str) or str in get_args(declared.kind)
        value = record.options.get(name)
        if isinstance(value, str) and not (is_text or value in declared.choices):
            raise ValueError(f"{name} is not a number in evaluation {record.evaluation_id}")


def _check(bundle: Bundle) -> None:
    """A store keeps what it takes, so whatever would break a later report is refused now."""
    manifest = bundle.manifest
    if not manifest.tables:
        raise ValueError("it has no table")
    for name in (manifest.sweep, *manifest.left_out, *(table.name for table in manifest.tables)):
        # Results are written to files of these names.
        if Path(name).name != name or name in ("", "..") or "\0" in name:
            raise ValueError(f"{name!r} cannot name a file")
    for stated, files in bundle.sources.items():
        if digest_of(as_bytes(files)) != stated:
            raise ValueError(f"the source {stated} is not the one that its trials ran")
    for trial in bundle.trials:
        if not all(re.fullmatch(r"\w[\w -]*(\.\w[\w -]*)*", x) for x in trial.plugins()):
            raise ValueError(f"a plugin of trial {trial.trial_id} has no module's name")
        if strange := [key for key in trial.provenance if not is_provenance(key)]:
            raise ValueError(f"trial {trial.trial_id} has the unknown key {min(strange)!r}")
        for record in trial.evaluations:
            _check_record(record, trial)
    for cell in (each for table in manifest.tables for each in table.cells):
        cell.seed_options(0)
        if cell.published:
            float(cell.published.partition(" ± ")[0])
    evaluations_frame(manifest, records := bundle.records()).to_parquet(engine="pyarrow")
    tables = [compile_table(table, records) for table in manifest.tables]
    to_html(manifest, tables, records, None)


def read_bundle(path: Path) -> Bundle:
    if not path.is_file():
        raise Refusal(f"There is no file at {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise Refusal(f"{path} is {TOO_LARGE}")
    try:
        content = json.loads(path.read_bytes())
        if not (isinstance(content, dict) and FORMAT_KEY in content):
            raise ValueError(f"it has no {FORMAT_KEY}")
        check_format(content.pop(FORMAT_KEY), BUNDLE_FORMAT, str(path))
        upgrade(content["manifest"])
        bundle = TypeAdapter(Bundle).validate_python(content)
        _check(bundle)
    except MALFORMED as error:
        raise Refusal(
            f"{path} is damaged, or is not a bundle: {_cause(error)}. `report --export` writes one."
        ) from error
    return bundle


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'])) or 'an id'}: {first['msg']}"
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
