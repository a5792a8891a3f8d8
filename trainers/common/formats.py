"""The project's version, and the version number that every stored file carries."""

from trainers.errors import Refusal

VERSION = "0.1.0"


def check_format(found: object, newest: int, what: str) -> None:
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise Refusal(
            f"{what} has format {found}, and this release reads up to format {newest}. "
            "Upgrade to the release that wrote it."
        )
