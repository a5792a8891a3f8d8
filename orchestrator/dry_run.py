"""What a sweep would do: `--dry-run` and `--estimate`."""

from collections import defaultdict

from orchestrator.driver import Driver
from orchestrator.estimate import forecast
from orchestrator.launch import Launch
from orchestrator.plan import Plan, trials_of
from orchestrator.progress import counted, duration
from orchestrator.store import Store
from trainers.storage import Storage


def hours(seconds: float) -> str:
    return f"{seconds / 3600:8.2f} h" + (f" ({duration(seconds)})" if 0 < seconds < 3600 else "")


def show_plan(plan: Plan, storage: Storage, probe_on: Launch | None) -> None:
    driver = Driver(plan, Store(), storage)
    backlog, tables = driver.backlog(), plan.by_table()
    waiting = {trial.id for trial in backlog.to_train}
    users = defaultdict(list)
    for table, evaluations in tables.items():
        for trial in trials_of(evaluations):
            users[trial.id].append(table)
    shared = {key: f"  shared by {', '.join(users[key])}" for key in users if len(users[key]) > 1}
    for key, name in driver.names.items():
        print(f"{key}  {'to train' if key in waiting else 'done':8}  {name}{shared.get(key, '')}")
    print(driver.summary(backlog))
    if shared:
        print(f"Shared among tables, and trained once: {counted(len(shared), 'trial')}.")
    if not (probe_on and backlog.to_score):
        return
    expected = forecast(plan, backlog, storage, probe_on)
    rows = {**tables, "all, with shared trials once": plan.evaluations}
    print(f"\nEstimated time for each table alone, {expected.allotment.at_once()} trials at once:")
    for name, evaluations in rows.items():
        print(f"{name:{max(map(len, rows))}}  {hours(expected.seconds(evaluations))}")
