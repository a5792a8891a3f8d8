"""Compiling a paper with pdflatex, and reading what it printed."""

import os
import re
import shutil
import subprocess

import pytest

# It notes how far each box is shrunk, and `\say` notes the text that a macro prints.
WATCHING = r"""
\let\trueresize\resizebox
\renewcommand{\resizebox}[3]{\sbox2{#3}\typeout{SHRUNK \the\wd2 to \the\linewidth}%
  \trueresize{#1}{#2}{#3}}
\newcommand{\say}[1]{\sbox2{#1}\typeout{SAY}{\showboxdepth=9 \showboxbreadth=999
  \tracingonline=0 \hbadness=0 \setbox2\hbox to 9in{\unhcopy2}}\typeout{SAID}}
"""


def two_columns(folder, body, preamble="", options="twocolumn"):
    """Returns the log. An overfull box or a float taller than the page fails the test."""
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex")
    opening = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,graphicx}}"
    text = f"{opening}{WATCHING}{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"
    (folder / "paper.tex").write_text(text, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    unwrapped = os.environ | {"max_print_line": "10000"}
    result = subprocess.run(command, cwd=folder, env=unwrapped, capture_output=True, check=False)
    log = (folder / "paper.log").read_text(encoding="utf-8", errors="replace")
    assert result.returncode == 0, log[-3000:]
    faults = re.findall(r"^Overfull .*\n.*|Float too large.*|Missing character.*", log, re.M)
    assert not faults, faults
    return log


def scales(log):
    """Of the tables that had to be shrunk."""
    return [float(to) / float(of) for of, to in re.findall(r"SHRUNK (.*)pt ?to (.*)pt", log)]


def said(log):
    """The characters that each `\\say` set, without spaces."""
    signs = {"^^@": "-", "^^F": "±"}
    boxes = re.findall(r"^SAY$(.*?)^SAID$", log, re.M | re.S)
    glyphs = (re.findall(r"^\.+\\O\w\w/\S+ (\S+)", each, re.M) for each in boxes)
    return ["".join(signs.get(x, x) for x in each) for each in glyphs]
