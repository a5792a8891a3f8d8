"""Content-addressed ids: the same work has the same name in every sweep."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from trainers.common import registry
from trainers.common.digests import digest
from trainers.config import Config
from trainers.config.episodes import TESTED
from trainers.data.catalog import Catalog
from trainers.methods import config_class, make_config
from trainers.options import Role, Value, options_of, show

# Raised when a change to the data pipeline, a backbone, the loop or the test alters results.
SHARED_REVISION = 1
# Raised when a change alters the scores of explanations alone, which then need no new training.
SCORES_REVISION = 2
# Options of the test that leave the validation as it is.
OF_THE_TEST = ("test_episodes", "test_queries", *TESTED)


def saved_config(options: Mapping[str, Value]) -> Config:
    """Of stored options, which may be older than some of their method's."""
    return make_config(config_class(show(options["method"])).as_saved(options))


def _identifying(config: Config, role: Role) -> dict[str, Value]:
    declared = options_of(type(config))
    # The fingerprint stands for the data set, whose name may be a path.
    left_out = config.unread() | {"dataset", "test_dataset", "patch_options"}
    left_out |= {
        name for name in declared if getattr(config, name) == declared[name].spec.omitted_at
    }
    # A time, unlike an accuracy, is a fact about the device.
    roles = (role, Role.RESOURCE) if config.timed == "yes" else (role,)
    return {
        name: declared[name].spec.identity(value) if name in declared else value
        for name, value in config.values(*roles).items()
        if name not in left_out
    }


def _choosing(chooser: Config) -> object:
    """In place of patch_options, which has many spellings. A stage's options are in its own id."""
    own = {} if chooser.choosing_stage() else _identifying(chooser, Role.TRAINING)
    # The classifier's id has these, unless they are for the chooser alone to read.
    shared = options_of(Config).keys() - Config.unread(chooser)
    return [chooser.revision, {x: own[x] for x in own if x not in shared}]


@dataclass(frozen=True)
class Trial:
    """One training."""

    config: Config
    fingerprint: str

    @cached_property
    def parent(self) -> "Trial | None":
        first = self.config.stage_before()
        return Trial(first.for_training(), self.fingerprint) if first else None

    @cached_property
    def teacher(self) -> "Trial | None":
        stage = self.config.teacher_stage()
        return Trial(stage, self.fingerprint) if stage else None

    @property
    def builds_on(self) -> list["Trial"]:
        return list(filter(None, (self.parent, self.teacher)))

    @property
    def chain(self) -> list["Trial"]:
        """Every stage up to this one, in the order in which they train."""
        return [*(stage for each in self.builds_on for stage in each.chain), self]

    @cached_property
    def chain_ids(self) -> set[str]:
        return {stage.id for stage in self.chain}

    @cached_property
    def plugins(self) -> list[str]:
        """Digests of the users' source that it runs."""
        return registry.digests_of(self.config.added)

    @cached_property
    def id(self) -> str:
        return digest(
            {
                "options": _identifying(self.config, Role.TRAINING),
                "data": self.fingerprint,
                "revisions": [SHARED_REVISION, self.config.revision],
                "parent": self.parent.id if self.parent else None,
            }
            | ({"plugins": self.plugins} if self.plugins else {})
            | ({"chooser": _choosing(chooser)} if (chooser := self.config.chooser) else {})
            | ({"teacher": self.teacher.id} if self.teacher else {})
            # Such a trial once trained nothing, and that result must not be taken for this one.
            | ({"trains": True} if self.config.trains_on_a_bare_encoder else {})
        )


def families(trials: Iterable[Trial]) -> dict[str, str]:
    """By the id of each stage: one id for all the trials that are linked by shared stages."""
    heads: dict[str, str] = {}

    def head(key: str) -> str:
        while heads.setdefault(key, key) != key:
            key = heads[key]
        return key

    for trial in trials:
        chain = trial.chain
        for stage in chain:
            heads[head(stage.id)] = head(chain[0].id)
    return {key: head(key) for key in heads}


@dataclass(frozen=True)
class Evaluation:
    """A trial scored one way."""

    config: Config
    fingerprint: str
    # Of `test_dataset`, if that is another data set.
    test_fingerprint: str = ""

    def __post_init__(self) -> None:
        if self.config.crosses_domains and not self.test_fingerprint:
            raise ValueError("an evaluation with a test_dataset needs that set's fingerprint")

    @classmethod
    def on(cls, config: Config, catalogs: Mapping[str, Catalog]) -> "Evaluation":
        config = catalogs[config.dataset].with_epoch(config)
        return cls(config, *(catalogs[name].fingerprint for name in config.every_dataset))

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.config.for_training(), self.fingerprint)

    @property
    def scoring(self) -> dict[str, Value]:
        """The scoring options that bear on its accuracy, and are not at their defaults."""
        return {
            name: value
            for name, declared in options_of(type(self.config)).items()
            if declared.spec.role is Role.SCORING
            and name not in {"score_explanations", *(TESTED.keys() & self.config.unread())}
            and (value := getattr(self.config, name)) != declared.default
        }

    @property
    def validates_as_trained(self) -> bool:
        """Whether no scoring option of its own can change the validation accuracy."""
        usual_test = {key: getattr(self.trial.config, key) for key in OF_THE_TEST}
        return replace(self.config, **usual_test) == self.trial.config

    @cached_property
    def id(self) -> str:
        options = _identifying(self.config, Role.SCORING)
        revision = {"revision": SCORES_REVISION} if "score_explanations" in options else {}
        same_data = self.test_fingerprint in ("", self.fingerprint)
        data = {} if same_data else {"data": self.test_fingerprint}
        return digest({"trial": self.trial.id, "options": options} | revision | data)
