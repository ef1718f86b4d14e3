"""The last release's tree, from which the upgrade test starts."""

from pathlib import Path

from lab import debian
from lab.install import REPO
from lab.sandbox import LabError, run

COMMIT = "56a8396"  # 0.1.0


def tree() -> Path:
    def unpack(directory: Path) -> None:
        directory.mkdir()
        archive = directory / "tree.tar"
        try:
            run("git", "-c", "safe.directory=*", "-C", REPO, "archive", "--output", archive, COMMIT)
        except LabError as error:
            raise LabError(f"this clone lacks commit {COMMIT}; run `git fetch --unshallow`") from error
        run("tar", "-xf", archive, "-C", directory)
        archive.unlink()

    return debian.cached(f"released-{COMMIT}", unpack)
