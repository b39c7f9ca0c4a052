import numpy as np
import pytest

from tests.support.bag_cohorts import planted, write_bags, write_labels
from tests.support.in_process import commands
from wsitools.models.crossval.plan import Plan


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Makes the working folder one with bags/ and labels.csv."""
    monkeypatch.chdir(tmp_path)
    bags, outcomes, _ = planted(30, tiles=12, width=5)
    write_bags(tmp_path / "bags", bags)
    age, grade = np.random.default_rng(0).integers(40, 80, (2, 30))
    write_labels(
        tmp_path / "labels.csv", bags, outcomes, age=age, grade=grade, site=list("abc") * 10
    )
    return tmp_path


@pytest.fixture
def run(study, capfd):
    return commands(capfd)


class Fits(list):
    """The tasks that this process has fitted. It is interrupted when it has done `limit`."""

    limit = None


@pytest.fixture
def fits(monkeypatch):
    done, fit = Fits(), Plan.run

    def counted(plan, task, learner):
        if len(done) == done.limit:
            raise KeyboardInterrupt
        done.append(task)
        return fit(plan, task, learner)

    monkeypatch.setattr(Plan, "run", counted)
    return done
