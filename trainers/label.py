"""`python -m trainers.label`: label a pile of photos in the browser, the most useful first."""

import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from trainers.common.commands import DeviceFlag, run_command
from trainers.common.files import require_writable
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.fit import EncoderFlag, WeightsFlag


def label(
    photos: Annotated[Path, typer.Argument(metavar="DIR")],
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, show_default="any free one")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    encoder: EncoderFlag = DEFAULT_ENCODER,
    weights: WeightsFlag = None,
    device: DeviceFlag = "auto",
) -> None:
    """Serve a page for labelling the photos, until Ctrl-C. Labels go to DIR/labels.csv at once."""
    require_writable(photos, "Copy the photos to a folder that can hold their labels.csv.")
    # Late, so that --help does not wait for torch.
    from trainers.labelling.pile import Pile
    from trainers.labelling.server import Session, serve

    def announce(address: str) -> None:
        print(f"Open {address} and press Ctrl-C here when you have finished.", flush=True)
        if browser:
            webbrowser.open(address)

    flags = [f"--encoder={encoder}"] * (encoder != DEFAULT_ENCODER)
    flags += [f"--weights={weights}"] if weights else []
    session = Session(Pile(photos, encoder, weights, device), flags)
    with suppress(KeyboardInterrupt):
        serve(session, port, announce)


if __name__ == "__main__":
    run_command(label)
