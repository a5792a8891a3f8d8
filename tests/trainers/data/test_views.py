import numpy as np
import pytest
import torch

from tests.helpers import CPU, tiny
from tests.trials import sampled, views_of
from trainers.data.loader import Loader
from trainers.data.views import MEAN, STD, augmented_views, centre_views

SIDE, SIZE, COUNT = 96, 84, 200


def dotted_images():
    """Part 0 is a red dot, and part 1 a green dot to its right, on the same row."""
    rng = np.random.default_rng(0)
    pixels = np.zeros((COUNT, SIDE, SIDE, 3), np.uint8)
    places = np.empty((COUNT, 2, 2), np.float32)
    for index in range(COUNT):
        x, y = rng.integers(4, SIDE - 26), rng.integers(4, SIDE - 4)
        for part in (0, 1):
            at = x + 20 * part
            pixels[index, y - 2 : y + 2, at - 2 : at + 2, part] = 255
            places[index, part] = at / SIDE, y / SIDE
    return torch.from_numpy(pixels), torch.from_numpy(places)


def dot_centres(views):
    light = views.images * torch.tensor(STD).view(3, 1, 1) + torch.tensor(MEAN).view(3, 1, 1)
    light, axis = light[:, :2].clamp(min=0), (torch.arange(SIZE) + 0.5) / SIZE
    centres = torch.stack([light.sum(dim=2) @ axis, light.sum(dim=3) @ axis], dim=-1)
    return centres / light.sum(dim=(2, 3))[..., None]


def well_inside(views):
    return (views.visible & ((views.parts - 0.5).abs() < 0.42).all(dim=-1)).all(dim=-1)


@pytest.mark.parametrize("rotation", [0, 40])
def test_parts_follow_their_pixels(rotation):
    torch.manual_seed(0)
    config = tiny(image_size=SIZE, rotation=rotation, jitter=0)
    views = augmented_views(*dotted_images(), [0, 1], config)
    inside = well_inside(views)
    assert inside.sum() > 40
    assert (dot_centres(views) - views.parts)[inside].abs().max() < 0.3 / SIZE
    assert not views.visible.all()


def test_a_flip_swaps_left_and_right_parts():
    torch.manual_seed(0)
    views = augmented_views(*dotted_images(), [1, 0], tiny(image_size=SIZE, jitter=0))
    inside = well_inside(views)
    dots, parts = dot_centres(views)[inside], views.parts[inside]
    flipped = dots[:, 0, 0] > dots[:, 1, 0]
    assert 0.3 < flipped.float().mean() < 0.7
    expected = torch.where(flipped[:, None, None], dots.flip(1), dots)
    assert torch.allclose(parts, expected, atol=0.3 / SIZE)


def test_the_test_view_carries_parts_too():
    views = centre_views(*dotted_images(), SIZE)
    assert (dot_centres(views) - views.parts)[well_inside(views)].abs().max() < 0.1 / SIZE


def test_only_left_and_right_parts_are_twins(synthetic):
    assert synthetic.part_names[3:] == ("left wing", "right wing")
    assert synthetic.mirrored_parts == [0, 1, 2, 4, 3]


def test_training_views_vary_and_validation_views_do_not(synthetic):
    loader = Loader(synthetic, tiny(), CPU)
    for split, equal in (("base", False), ("validation", True)):
        first, second = (sampled(loader, split, np.random.default_rng(0)) for _ in range(2))
        assert torch.equal(first.images, second.images) == equal


def test_without_augmentation_training_sees_the_test_views(synthetic):
    loader, rows = Loader(synthetic, tiny(augment="no"), CPU), np.arange(20)
    images, _ = loader.labelled("base").take(rows)
    assert torch.equal(views_of(loader, "base", rows).images, loader.test_views(images).images)
