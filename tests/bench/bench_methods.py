"""An epoch of each paper's network, `predict` on a CSV, and growth at ten times the size."""

from functools import partial

import numpy as np
import torch

from tests.bench.harness import SHARED, Row, run_wsitools, seconds
from tests.support.bag_cohorts import (
    as_cohort,
    planted,
    real_cohort,
    write_bags,
    write_csv,
    write_labels,
)
from tests.support.per_patient import PLAIN
from wsitools.models.fitting import fit
from wsitools.models.methods import METHODS, NETWORK_ALONE
from wsitools.models.methods.bags import fit_scaling
from wsitools.models.methods.training import batches, cox_loss, training_dtype
from wsitools.models.selection import choose_method
from wsitools.stages.settings import Settings
from wsitools.threads import usable_cores

PAPER_SIZES = {"deepattnmisl": (567, 4096), "deepdismisl": (12_000, 256)}
"""Tiles a patient, and features a tile."""
USUAL = {"patients": 100, "tiles": 100, "width": 64}
GROWN = ("meanfeature", "deepattnmisl", "deepdismisl", "abmil", "deepmisl", "mesonet", "meanpool")


def rows(work):
    yield _predict_row(work)
    if SHARED.is_dir():
        for name in ("COADREAD", "KIRC", "GBMLGG"):
            bags, outcomes = real_cohort(SHARED, name)
            for method in PLAIN:
                size = f"{name}, {len(bags)} patients"
                yield epoch_row(method, size, bags, outcomes, "cpu", "10×", epochs=10)
    for method, (tiles, width) in PAPER_SIZES.items():
        bags, outcomes, _ = planted(32, tiles, width)
        size = f"32 patients of about {tiles:,} tiles × {width:,}"
        yield epoch_row(method, size, bags, outcomes, "cpu", "2×", epochs=10)
        if torch.cuda.is_available():
            yield epoch_row(method, f"{size}, GPU", bags, outcomes, "cuda", "10×", epochs=50)
        else:
            yield Row(f"an epoch of `{method}`, {size}, GPU", None, target="10×")
    yield from growth_rows(work)


def epoch_row(method, size, bags, outcomes, device, target, epochs):
    cohort = as_cohort(bags, settings=Settings(device=device))
    one_network = NETWORK_ALONE | {"epochs": epochs}
    learner = METHODS[method].load()(cohort, choose_method(method, one_network).options)
    patients, rng = np.arange(len(cohort)), np.random.default_rng(0)
    ours = seconds(partial(learner.fit, patients, outcomes, rng), repeats=2) / epochs

    network, scaling = learner.build(), fit_scaling(cohort.patients)
    clusters = learner.clusters or [None] * len(bags)
    inputs = [
        [part.to(device) for part in PLAIN[method].prepare(scaling, bag, labels)]
        for bag, labels in zip(bags.values(), clusters, strict=True)
    ]
    plain = PLAIN[method](network).to(device)
    optimiser = torch.optim.Adam(plain.parameters(), 3e-4, weight_decay=5e-4)
    time, event = (torch.as_tensor(a, device=device) for a in (outcomes.time, outcomes.event))

    def plain_epoch():
        for batch in batches(rng.permutation(patients), 32):
            loss = cox_loss(torch.cat([plain(inputs[i]) for i in batch]), time[batch], event[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()

    def with_threads(count):
        torch.set_num_threads(count)
        return seconds(plain_epoch, repeats=2)

    theirs = min(map(with_threads, {1, usable_cores()}))
    against = "a forward pass for each patient, on bags in memory and not resampled"
    note = f"ours in {training_dtype(cohort.settings, learner.device)}".replace("torch.", "")
    return Row(f"an epoch of `{method}`, {size}", ours, against, theirs, target, note)


def _predict_row(work):
    bags, outcomes, _ = planted(500, tiles=10, width=20)
    means = np.array([bag.mean(axis=0) for bag in bags.values()])
    features = write_csv(
        work / "x.csv", patient=bags, **{f"x{i}": x for i, x in enumerate(means.T)}
    )
    labels, model = write_labels(work / "y.csv", bags, outcomes), work / "table.npz"
    run_wsitools("train", features, "--labels", labels, "-o", model)
    ours = seconds(partial(run_wsitools, "predict", model, features), repeats=3)
    return Row("`predict`, a CSV of 500 patients", ours, target="1 s")


def growth_rows(work):
    cohorts = {"": planted(**USUAL)}
    cohorts |= {name: planted(**USUAL | {name: 10 * size}) for name, size in USUAL.items()}
    for method in GROWN:
        plan = choose_method(method, {"epochs": 2})

        def train(cohort, plan=plan):
            learner = plan.method.load()(as_cohort(cohort.bags), plan.options)
            patients = np.arange(len(cohort.bags))
            fit(learner, plan.heads, patients, cohort.outcomes, np.random.default_rng(0), False)

        usual = seconds(partial(train, cohorts[""]), repeats=2)
        growth = {name: seconds(partial(train, cohorts[name])) / usual for name in USUAL}
        yield Row(
            f"fitting `{method}`, 100 patients of 100 tiles × 64, 2 epochs",
            usual,
            target="10× at most, at ten times the size",
            note="patients {patients:.1f}×, tiles {tiles:.1f}×, features {width:.1f}×".format(
                **growth
            ),
        )

    times = {}
    for name in ("", "patients"):
        bags, outcomes, _ = cohorts[name]
        folder = write_bags(work / f"bags{name}", bags)
        labels, model = write_labels(work / "labels.csv", bags, outcomes), work / "model.npz"
        common = (folder, "--labels", labels)
        commands = {
            "train": (*common, "-o", model),
            "predict": (model, folder),
            "crossval": (*common, "--method", "meanfeature"),
        }
        times[name] = {c: seconds(partial(run_wsitools, c, *commands[c])) for c in commands}
    for command, usual in times[""].items():
        method = "meanfeature" if command == "crossval" else "deepattnmisl"
        note = f"{times['patients'][command] / usual:.1f}× for 1,000"
        yield Row(f"`{command}`, `{method}`, 100 tables of 100 tiles × 64", usual, note=note)
