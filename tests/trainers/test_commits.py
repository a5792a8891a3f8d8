"""The commit of a user's own repository, with real git."""

import random
import subprocess

import pytest

from trainers import plugins
from trainers.common.commits import Commit, find_commit, public_remote


def git(folder, *words):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True).strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "All")
    return git(folder, "rev-parse", "HEAD")


OUTPUTS = [
    *("results/mine/mine.tex", "birds/results/x/x.csv", "mlflow.db", "optuna.db"),
    *("mlartifacts/1/artifacts/plugins/mine/mine.py", "slurm-logs/1.out"),
    *("trials/0123456789abcdef/model.pt", "kept/0123456789abcdef/output.log"),
]
SOURCES = ["mine.py", "é [1].yaml", "results/plot.py", "trials/design.yaml", "notes.json"]


@pytest.fixture
def repo(tmp_path, monkeypatch):
    for name in (*OUTPUTS, *SOURCES):
        (file := tmp_path / "my repo" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x = 1\n")
    (tmp_path / "my repo/bundle.json").write_text('{"bundle_format":4}')
    commit_all(tmp_path / "my repo")
    monkeypatch.chdir(tmp_path / "my repo")
    return tmp_path / "my repo"


def test_what_the_commands_write_leaves_it_clean_and_an_edit_does_not(repo):
    for name in (*OUTPUTS, "results/new.csv", "model.pt"):
        (repo / name).write_text("changed")
    (repo / "bundle.json").write_text('{"bundle_format":5}')
    assert find_commit([repo / x for x in SOURCES]) == Commit(git(repo, "rev-parse", "HEAD"), False)
    for name in SOURCES:
        (repo / name).write_text("changed")
        assert find_commit().dirty, name
        (repo / name).write_text("x = 1\n")


def test_a_file_that_runs_and_was_never_committed_makes_it_dirty(repo):
    (repo / ".git/info/exclude").write_text("ignored.py")
    for name in ("new.py", "ignored.py", "results/best.yaml"):
        (repo / name).touch()
        assert (find_commit().dirty, find_commit([repo / name]).dirty) == (False, True)


def test_the_files_repository_comes_before_the_working_directorys(repo, tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    monkeypatch.chdir(other)
    assert find_commit() is None
    git(other, "init", "-q")
    assert find_commit() is None
    (other / "a").touch()
    assert commit_all(other) == find_commit([tmp_path / "loose.py"]).id
    assert find_commit([repo / "mine.py"]).id == git(repo, "rev-parse", "HEAD")
    monkeypatch.setenv("PATH", "")
    assert find_commit() is None


def test_a_plugin_that_was_read_before_the_commit_is_not_the_commits(repo, monkeypatch):
    monkeypatch.setattr(plugins, "_installed", {"mine": plugins.read("mine")})
    assert not plugins.users_commit().dirty
    (repo / "mine.py").write_text("x = 2\n")
    assert (commit_all(repo), True) == (plugins.users_commit().id, plugins.users_commit().dirty)


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("https://me:secret@example.invalid/me/x.git", "https://example.invalid/me/x.git"),
        ("https://secret@example.invalid:8443/x?token=secret", "https://example.invalid:8443/x"),
        ("git@example.invalid:me/x.git", "example.invalid:me/x.git"),
        ("ssh://git@example.invalid/x", "ssh://example.invalid/x"),
        *((local, "") for local in ("/home/me/x", "../x", "file:///home/me", "C:/me", "")),
    ],
)
def test_a_remote_is_kept_without_its_credentials(address, public):
    assert public_remote(address) == public


def test_no_password_survives_whatever_it_holds():
    rng = random.Random(0)
    for _ in range(3000):
        secret = "".join(rng.choices(["@", ":", "/", "?", "#", "%40", ".", "SECRET"], k=6))
        for form in ("https://me:{}@example.invalid/x", "https://example.invalid/x?token={}"):
            assert "SECRET" not in public_remote(form.format(secret)), form.format(secret)
