"""Keeping users' words as text in Markdown and LaTeX."""

import re
import unicodedata

SIGNS = {"±": "pm", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty"}
GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
GREEK = {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.upper().replace('MB', 'M')}"
    ): name
    for name in GREEK_NAMES.split()
}
LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # In braces, so that a row's first character is not read as an argument of the \\ before it.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
    # pdflatex stops at a character that it has no glyph for.
    | {char: f"$\\{name}$" for char, name in (SIGNS | GREEK).items()}
    | {"\N{MINUS SIGN}": "$-$"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)
# TeX hyphenates no word that has a digit or a sign in it, so a long one is given places to break.
LONGEST_WORD = 20


def latex_text(text: str) -> str:
    # Two hyphens would be set as a dash.
    return re.sub("-(?=-)", "-{}", text.translate(LATEX_ESCAPES))


def latex_prose(text: str, longest: int = LONGEST_WORD) -> str:
    """For a paragraph whose lines hold a word of `longest` characters."""

    def breakable(word: str) -> str:
        if len(word) <= (LONGEST_WORD if word.isalpha() else longest):
            return latex_text(word)
        pieces = re.findall(rf"(?s).{{1,{longest}}}?(?:[-_=/:,]|$)|.{{{longest}}}", word)
        return r"\allowbreak{}".join(map(latex_text, pieces))

    return " ".join(map(breakable, text.split(" ")))


def latex_name(name: str) -> str:
    """For a label."""
    return re.sub(r"[^A-Za-z0-9.-]", lambda other: f"-{ord(other[0]):x}-", name.replace("_", "-"))


def markdown_text(text: str) -> str:
    # An underscore inside a word is never emphasis.
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_grid(lines: list[list[str]], rule: list[str], padding: str) -> str:
    header, *body = ([padding + markdown_text(cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))
