"""From a pile to sorted folders, through the real page."""

import csv
import json
import random
import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
import torch
from playwright.sync_api import expect

from tests.encoders import COLOURS, VIT, blotches
from tests.helpers import fewshot, predict, start
from trainers import photos_to_label
from trainers.data.photos.labelled_folder import read_folder
from trainers.errors import Refusal
from trainers.fitting.fitted import config_on, frozen_learner
from trainers.labelling.guesses import FIRST_CHECK, Features, Guesses
from trainers.labelling.labels_file import Change, Label, LabelsFile
from trainers.labelling.pile import Pile
from trainers.labelling.server import Session, application
from trainers.methods.frozen import regions

NAMES = {"red": "<img src=x onerror=alert(1)>", "green": "=grün", "blue": "blue, deep"}
NAMES_SHOWN = "all => all.map(each => each.alt)"
expect.set_options(timeout=120_000)


@pytest.fixture
def pile(fit):
    Path("pile/cam 1").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number in range(12):
        for colour in COLOURS:
            blotches(COLOURS[colour], rng).save(f"pile/cam 1/{colour} {number}.png")
    return Path("pile")


def colour_of(name):
    return Path(name).name.split()[0]


def saved():
    with Path("pile/labels.csv").open(encoding="utf-8-sig", newline="") as stream:
        return {row["image"]: row["label"].removeprefix("'") for row in csv.DictReader(stream)}


@contextmanager
def served():
    """The address, and the process, which is killed outright at the end."""
    with start(Path(), "-m", "trainers.label", "pile", "--no-browser") as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield re.search(r"http\S+", line)[0], process
        finally:
            process.kill()


def opened(browser, address, width=1200):
    page = browser.new_page(viewport={"width": width, "height": 900})
    page.goto(address)
    expect(page.locator("main")).to_be_visible()
    return settled(page)


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def answer(page):
    """From the keyboard. Returns the photo's name."""
    name = page.locator("#current figcaption").inner_text()
    buttons = [each[1:].strip() for each in page.locator("#classes button").all_inner_texts()]
    if (label := NAMES[colour_of(name)]) in buttons:
        page.keyboard.press(str(buttons.index(label) + 1))
    else:
        page.keyboard.press("n")
        page.keyboard.type(label + "\n")
    settled(page)
    return name


def test_a_pile_is_labelled_through_a_kill_and_then_sorted(pile, browser):
    before = {path: path.read_bytes() for path in pile.rglob("*.png")}
    with served() as (address, process):
        page, heard = opened(browser, address, width=360), []
        page.on("request", lambda request: heard.append(request.url))
        first = [answer(page) for _ in range(3)]
        assert sorted(map(colour_of, first)) == sorted(COLOURS)
        fourth = answer(page)
        page.keyboard.press("u")
        expect(settled(page).locator("#current figcaption")).to_have_text(fourth)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert all(each.startswith(address) for each in heard)
        assert page.locator("img[src=x]").count() == 0
        listening = [x.laddr.ip for x in psutil.Process(process.pid).net_connections()]
        assert set(listening) == {"127.0.0.1"}
    assert saved() == {name: NAMES[colour_of(name)] for name in first}
    page.keyboard.press("1")
    expect(page.locator("#notice")).to_contain_text("this was not saved")

    with served() as (address, _):
        page, other = opened(browser, address), opened(browser, address)
        expect(page.locator("#count")).to_have_text("3 of 36 labelled")
        assert page.locator(".card .reasons img").count() >= page.locator(".card").count() == 11
        # One is moved to a wrong class here. The other tab's stale confirmation must leave it.
        moved, *_ = seen = page.locator(".card > img").evaluate_all(NAMES_SHOWN)
        page.locator(".card input").first.check()
        page.locator("#target").select_option(index=1)
        page.click("#move")
        wrong = settled(page).locator("#target").input_value()
        assert page.locator(".card > img").evaluate_all(NAMES_SHOWN) == seen[1:]
        other.click("#confirm")
        expect(settled(other).locator("#notice")).to_contain_text("labelled elsewhere")
        assert (len(saved()), saved()[moved]) == (14, wrong)
        page.click("#undo")
        expect(settled(page).locator("#count")).to_have_text("13 of 36 labelled")
        assert requests.get(address.rsplit("/", 2)[0], proxies={"http": ""}).status_code == 404
    assert all(label == NAMES[colour_of(name)] for name, label in saved().items())

    fewshot(Path(), "fit", "pile")
    predict(Path(), "model.pt", "pile", "--sort", "sorted")
    folders = {x.name: {colour_of(y) for y in x.iterdir()} for x in Path("sorted").iterdir()}
    safe = "_img src=x onerror=alert(1)_"
    assert folders == {safe: {"red"}, "=grün": {"green"}, "blue, deep": {"blue"}}
    assert len(list(Path("sorted").glob("*/*"))) == 36
    assert before == {path: path.read_bytes() for path in pile.rglob("*.png")}


def test_the_server_answers_only_its_own_page_and_about_the_piles_photos(pile):
    (pile / "secret.txt").write_text("mine")
    (pile / "broken.jpg").write_text("no image")
    session = Session(Pile(pile, VIT, None, "cpu"), [])
    client = application(session, "key").test_client()

    def status(path, method="GET", host="127.0.0.1", **more):
        return client.open(path, method=method, base_url=f"http://{host}", **more).status_code

    def state():
        return client.get("/key/state", base_url="http://127.0.0.1").json

    assert state() == {"encoded": 0, "photos": 37}
    session.pile.encode()
    session.is_ready = True
    assert (state()["photos"], status("/key/"), status("/key/photos/35/small")) == (36, 200, 200)
    for path in (
        "/",
        "/other/state",
        "/key/photos/36/small",
        "/key/../server.py",
        "/key/secret.txt",
    ):
        assert status(path) == 404, path
    assert status("/key/state", host="elsewhere.example") == 400
    sent = {"changes": [{"photo": 0, "label": "a", "was": ""}]}
    for site in ("cross-site", "same-site"):
        assert status("/key/labels", "POST", json=sent, headers={"Sec-Fetch-Site": site}) == 403
    assert status("/key/labels", "POST", data=json.dumps(sent)) == 415
    assert status("/key/labels", "POST", json={"changes": [{"photo": 0, "label": 1}]}) == 400
    assert not (pile / "labels.csv").exists()


def test_fit_reads_exactly_what_any_changes_left(pile):
    photos, rng = sorted(pile.rglob("*.png")), random.Random(0)
    photos += [pile / name for name in ("=1+1.png", ' a, "b".png', "007.png", "é\u202fPM.png")]
    for path in photos[-4:]:
        path.write_bytes(photos[0].read_bytes())
    typed = [
        "",
        "Crow",
        " crow ",
        "=sum(1)",
        "'tis",
        "7.0",
        "Na",
        "a b",
        "ñ\u200cu",
        "unknown",
        "-",
    ]
    two = [LabelsFile(pile, photos) for _ in range(2)]
    for _ in range(60):
        file, photo = rng.choice(two), rng.choice([*range(6), *range(36, 40)])
        was = file.read().get(photo, Label("")).name
        file.change([Change(photo, rng.choice(typed), was)])
        expected = {photos[x]: each.name for x, each in file.read().items()}
        if expected:
            classes = read_folder(pile).classes
            assert {path: name for name in classes for path in classes[name]} == expected
        assert LabelsFile(pile, photos).read() == file.read()


@pytest.mark.parametrize("label", ["N/A", "crack;dent", "x" * 101, "a\x00b"])
def test_a_name_that_fit_would_misread_is_refused(pile, label):
    file = LabelsFile(pile, sorted(pile.rglob("*.png")))
    file.change([Change(0, "crack", "")])
    with pytest.raises(Refusal, match="class"):
        file.change([Change(1, label, "")])
    assert list(saved().values()) == ["crack"]


def test_a_users_own_file_loses_nothing(pile):
    file, path = LabelsFile(pile, sorted(pile.rglob("*.png"))), pile / "labels.csv"
    path.write_text("Image;Label\r\ncam 1\\red 0.png;red\r\ngone.png;blue\r\nlater.png;\r\n")
    file.change([Change(0, "Blue", "")])
    strays = {"gone.png": "blue", "later.png": ""}
    assert saved() == strays | {"cam 1/red 0.png": "red", "cam 1/blue 0.png": "blue"}
    path.write_text(text := "image,label,notes\ncam 1/red 0.png,red,mine\n")
    assert "lose its columns notes" in fewshot(Path(), "label", "pile", status=2).stderr
    assert path.read_text() == text


def test_renaming_a_class_keeps_its_right_guesses_right(pile):
    file = LabelsFile(pile, sorted(pile.rglob("*.png")))
    file.change([Change(0, "cta", "", guess="cta"), Change(1, "dog", "", guess="cta")])
    file.change([Change(0, "cat", "cta")])
    assert list(file.read().values()) == [Label("cat", "cat"), Label("dog", "cat")]


def test_the_api_chooses_one_of_each_kind_and_goes_on_from_the_labels(pile):
    first = photos_to_label(pile, 3, encoder=VIT, device="cpu")
    assert sorted(map(colour_of, first)) == sorted(COLOURS)
    (pile / "labels.csv").write_text(f"image,label\n{first[0].relative_to(pile)},a\n")
    assert photos_to_label(pile, 2, encoder=VIT, device="cpu") == first[1:]


@torch.no_grad()
@pytest.mark.parametrize(("noise", "answers"), [(0.1, {"no"}), (3, {"yes", "cannot tell yet"})])
def test_the_verdict_counts_only_the_photos_that_chance_chose(noise, answers):
    torch.manual_seed(0)
    truths = torch.arange(600) % 4
    points = torch.randn(4, 16)[truths] + noise * torch.randn(600, 16)
    features = Features(frozen_learner(config_on(VIT), ()), regions(points[:, None]))
    guesses, drawn = Guesses(features, {}), []
    while len(guesses.labels) < FIRST_CHECK + 60:
        ((photo, is_random),) = guesses.questions(1)
        label = Label(str(int(truths[photo])), guesses.guess(photo) if is_random else "")
        if is_random:
            assert photo == next(x for x in features.shuffled if x not in guesses.labels)
            drawn.append(label.name == label.guess)
        guesses = Guesses(features, {**guesses.labels, photo: label})
    assert f"guessed {sum(drawn)} of the last 20 " in guesses.verdict()[0]
    assert guesses.still_helps() in answers
