"""The scores of explanations, which planning and reporting know without torch."""

FAITHFULNESS = ("lost_ranked", "lost_random", "faithfulness")
COVERAGE = ("coverage", "coverage_random", "coverage_centre")
LOCALISATION = ("pck", "pck_mean_place")
SCORES = (*COVERAGE, *LOCALISATION, *FAITHFULNESS)
# Shares of the view's side.
PCK_RADIUS = 0.15
PART_SIDE = 0.25
# The first of the test's episodes, and of each class's queries.
EPISODES, QUERIES = 100, 4


def scores_of(explains_by: str | None, has_parts: bool) -> tuple[str, ...]:
    if explains_by is None:
        return ()
    against_parts = {"patches": COVERAGE, "found parts": LOCALISATION}.get(explains_by, ())
    return (*against_parts, *FAITHFULNESS) if has_parts else FAITHFULNESS
