"""Names that a person can read, for trials and for their scores."""

from trainers.budgets import load_budget
from trainers.identity import Evaluation, Trial
from trainers.options import Role, options_of, show

ALWAYS_NAMED = ("method", "dataset", "backbone", "shots")


def trial_name(trial: Trial, budget: str) -> str:
    """Such as "fewxat cub conv4 5-shot beta=0 (quick)": what is not at the budget's default."""
    config = trial.config
    values = config.values(Role.TRAINING)
    usual = load_budget(budget).resolve({key: values[key] for key in ALWAYS_NAMED}).values()
    unusual = [f"{key}={show(value)}" for key, value in values.items() if value != usual[key]]
    words = [config.method, config.dataset, config.backbone, f"{config.shots}-shot", *unusual]
    return f"{' '.join(words)} ({budget})"


def metric_suffix(evaluation: Evaluation) -> str:
    """Such as ".weighting-equal": the scoring options that are not at their defaults."""
    return "".join(
        f".{name}-{show(value)}"
        for name, declared in options_of(type(evaluation.config)).items()
        if declared.spec.role is Role.SCORING
        and (value := getattr(evaluation.config, name)) != declared.default
    )
