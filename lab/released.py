"""The trees of earlier releases. The upgrade test starts from the last."""

from pathlib import Path

from lab import debian
from lab.install import REPO
from lab.sandbox import LabError, run

COMMITS = {"0.1.0": "56a8396", "0.2.0": "a36da13"}


def tree(version: str = "0.2.0") -> Path:
    commit = COMMITS[version]

    def unpack(directory: Path) -> None:
        directory.mkdir()
        archive = directory / "tree.tar"
        try:
            run("git", "-c", "safe.directory=*", "-C", REPO, "archive", "--output", archive, commit)
        except LabError as error:
            raise LabError(f"this clone lacks commit {commit}; run `git fetch --unshallow`") from error
        run("tar", "-xf", archive, "-C", directory)
        archive.unlink()

    return debian.cached(f"released-{commit}", unpack)
