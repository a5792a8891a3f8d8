"""Keeping a plugin's stored results from releases that named it by its bytes."""

from orchestrator.tracking.mlflow_store import PLUGIN_TAG, TRIALS, MlflowStore
from trainers import plugins

# Followed by the digest of a plugin's meaning. It holds the digest under which its trials lie.
KNOWN_AS_TAG = "plugin."


def keep_earlier_ids(store: MlflowStore) -> None:
    """Names each loaded plugin as the store's trials do, and notes that there for later edits."""
    experiment = store.experiment(TRIALS)
    noted = experiment.tags if experiment else {}

    def has_trials(digest: str) -> bool:
        return any(store.runs(TRIALS, where=f"tags.{PLUGIN_TAG} LIKE '%{digest}%'"))

    for plugin in plugins.installed():
        tag = KNOWN_AS_TAG + plugin.meaning
        earlier = noted.get(tag) or next(filter(has_trials, plugins.earlier_digests(plugin)), "")
        plugins.know_as(plugin, earlier)
        if experiment and earlier and tag not in noted:
            store.client.set_experiment_tag(experiment.experiment_id, tag, earlier)


def digests_of(plugin: plugins.Plugin, store: MlflowStore) -> set[str]:
    """Any of these may stand for its source in the store's runs."""
    experiment = store.experiment(TRIALS)
    noted = experiment.tags.get(KNOWN_AS_TAG + plugin.meaning) if experiment else None
    return {plugin.meaning, noted or plugin.meaning, *plugins.earlier_digests(plugin)}
