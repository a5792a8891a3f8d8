"""What a method says of itself. Shared code asks these, and never a method's name."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from trainers.options import Value


class Declarations:
    method: ClassVar[str]
    # Raised when a change to the method alters its results, so that its trials train again.
    revision: ClassVar[int]
    # Those whose saved models it still runs as they ran. A model of any other is refused.
    earlier_revisions: ClassVar[tuple[int, ...]] = ()
    needs_parts: ClassVar[bool] = False
    # Whether it also does task=classification.
    can_classify: ClassVar[bool] = False
    # Whether it trains on labelled batches of any base classes, each of `images_a_batch`.
    trains_on_batches: ClassVar[bool] = False
    takes_pretrained: ClassVar[bool] = True
    # Whether its learner loads pretrained weights itself. With None, a plugin's is built to see.
    loads_weights: ClassVar[bool | None] = None
    # For a shipped method: False if, in episodes, it has nothing to train but its encoder.
    has_own_weights: ClassVar[bool] = True
    # Whether it reads a pretrained vision transformer's tokens, which other encoders lack.
    needs_tokens: ClassVar[bool] = False
    # The word by which `fit --explain` chooses it. Its learner is then a FrozenLearner.
    fitted_as: ClassVar[str | None] = None
    # False if it scores with the weights that it is built with, or takes from an earlier stage.
    trains: ClassVar[bool] = True
    # Whether a query's scores may depend on the other queries. Tables mark its figures.
    transductive: ClassVar[bool] = False
    # Whether its model tells only as many classes apart as it trained on.
    has_fixed_ways: ClassVar[bool] = False
    # Whether it is there only to be compared with. A report shows other methods' pictures first.
    is_control: ClassVar[bool] = False
    # A kind in trainers/explain/kinds.py, or "module:Class" of an Explainer of its own.
    explains_by: ClassVar[str | None] = None
    # Options under which it runs other code than by default. The doctor checks each set.
    variants: ClassVar[tuple[dict[str, Value], ...]] = ()

    @classmethod
    def is_variant(cls, options: Mapping[str, Value]) -> bool:
        """Whether stored options make it our own method, and not the one of its paper."""
        return False

    @property
    def marks_read(self) -> Literal["none", "examples", "all"]:
        """Whose part marks it reads when it scores."""
        return "examples" if self.needs_parts else "none"

    def for_new_photos(self, marked: bool) -> Self:
        """How its saved model predicts, with or without marks on the user's photos."""
        return self

    def unread(self) -> set[str]:
        """Options that the others make irrelevant. They stay out of the id."""
        return set()
