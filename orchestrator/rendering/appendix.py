"""The appendix that a reproducibility checklist wants, as LaTeX and as Markdown."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from orchestrator.rendering.escaping import latex_prose, markdown_text
from orchestrator.rendering.results import FOLDER, Results
from orchestrator.tables.checklist import Section, checklist
from orchestrator.tables.costs import Stored
from orchestrator.tables.recall import version_of
from trainers.common.files import atomic, require_writable
from trainers.errors import Refusal

TITLE = "Reproducibility details"
# On a file's first line, so that an author's own appendix is never replaced.
SIGNATURE = "Written by python -m orchestrator.appendix, which replaces this file."


def to_latex(sections: list[Section]) -> str:
    """Paragraphs, which unlike a tabular break across columns. They need no package."""
    lines = [f"% {SIGNATURE}", rf"\section{{{TITLE}}}\label{{app:reproducibility}}"]
    for each in sections:
        lines += [
            rf"\subsection*{{\raggedright {latex_prose(each.title)}}}",
            r"\begingroup\small\raggedright\parskip=0.5ex",
            rf"{latex_prose(each.introduction)}\par",
            *(
                rf"\hangindent=1em\textbf{{{latex_prose(term)}:}} {latex_prose(text)}\par"
                for term, text in each.entries
            ),
            r"\endgroup",
        ]
    return "".join(f"{line}\n" for line in lines)


def to_markdown(sections: list[Section]) -> str:
    blocks = [f"<!-- {SIGNATURE} -->", f"## {TITLE}"]
    for each in sections:
        items = (f"- **{markdown_text(x)}:** {markdown_text(text)}" for x, text in each.entries)
        blocks += [f"### {markdown_text(each.title)}", markdown_text(each.introduction)]
        blocks.append("\n".join(items))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _is_ours(file: Path) -> bool:
    return file.is_file() and SIGNATURE.encode() in file.read_bytes().partition(b"\n")[0]


def write_appendix(first: Results, *others: Results, folder: str | Path = FOLDER) -> list[Path]:
    """`appendix.tex` and `appendix.md`, for all the tables of these results, from MLflow alone."""
    files = {Path(folder, "appendix.tex"): to_latex, Path(folder, "appendix.md"): to_markdown}
    require_writable(Path(folder), "Choose another with --out.")
    if theirs := [each for each in files if each.exists() and not _is_ours(each)]:
        raise Refusal(f"{theirs[0]} is not this command's. Choose another folder with --out.")
    if not first.store or any(not x.store or x.store.uri != first.store.uri for x in others):
        raise Refusal("An appendix needs results that all come from one MLflow store.")
    # A table that two of the sweeps include is described once.
    tables = {
        version_of(table): replace(table, note=each.outdated.get(table.name, ""))
        for each in (first, *others)
        for table in each.manifest.tables
    }
    records = first.store.evaluations()
    sections = list(checklist(list(tables.values()), records, Stored.read(first.store)))
    with ExitStack() as drafts:
        for file, write in files.items():
            draft = drafts.enter_context(atomic(file))
            draft.write_text(write(sections), encoding="utf-8", errors="replace", newline="")
    return list(files)
