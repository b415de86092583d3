"""A training run from top to bottom. Start at `train`."""

import contextlib
import dataclasses
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf1train.checkpoints.ownership import undoing_a_false_start
from tf1train.checkpoints.stored_graphs import store_graph
from tf1train.errors import OptionError, UserError
from tf1train.recipe.evaluate import describe
from tf1train.recipe.settings import TrainOptions
from tf1train.recipe.train.hosts import agree_on_plan, make_towers, with_hosts
from tf1train.recipe.train.plan import (
    Plan,
    has_other_function,
    make_plan,
    refuse_idle_changes,
    refuse_in_default_folder,
)
from tf1train.recipe.train.resolve import idle_options
from tf1train.runtime import collector_paused
from tf1train.session.signals import Interrupted

if TYPE_CHECKING:
    from tf1train.recipe.model.user_model import OwnModel
    from tf1train.recipe.train.assembly import Assembly
    from tf1train.session.manager import SessionManager
    from tf1train.towers.towers import Towers
    from tf1train.training.counters import Course

logger = logging.getLogger(__name__)

# The first weights' share in the last moving averages: one to mention, and one to refuse.
_NOTICEABLE_SHARE, _LARGEST_SHARE = 0.05, 0.5


@dataclasses.dataclass(frozen=True)
class Outcome:
    # None with synthetic input, and on the hosts that write nothing.
    folder: Path | None
    # What to tell the user.
    lines: list[str]


def train(asked: TrainOptions, *, owns_process: bool = False) -> Outcome:
    # Plan the run. On one host, that finds most mistakes before TensorFlow loads.
    asked = with_hosts(asked)
    if len(asked.devices.worker_hosts) > 1:
        towers = make_towers(asked.devices, owns_process)
        plan = agree_on_plan(asked, towers.cluster)
    else:
        plan = make_plan(asked)
        towers = make_towers(asked.devices, owns_process)
    for names, reason in idle_options(plan.settings):
        for name in sorted(asked.given.intersection(names)):
            logger.warning("--%s has no effect%s.", name, reason)
    if plan.folder and not plan.source and "pretrained_ckpt_path" in asked.given:
        logger.info("--pretrained_ckpt_path has no effect: the run has a checkpoint.")

    # Build its graph: the input, the model on each tower, the update and the validation.
    import tensorflow.compat.v1 as tf

    from tf1train.recipe.train.assembly import Assembly

    with tf.Graph().as_default(), collector_paused():
        with towers.cluster.together():
            assembly = Assembly(plan, towers)
            own = assembly.classifier.own
            if plan.folder and has_other_function(plan, own):
                refuse_in_default_folder(plan, "another function")
                logger.warning("The function is not what %s has trained so far.", plan.folder)
        _introduce(plan, towers, sum(v.shape.num_elements() for v in tf.trainable_variables()))
        if own:
            own.warn_of_its_graph()
        manager = assembly.session_manager()

    # Restore or initialise the variables, and take the steps that are left.
    try:
        was_complete, waiting = _take_steps(plan, assembly, manager)
    except Interrupted:
        saved = f" and saved in {plan.folder}. The same command resumes" if plan.folder else ""
        logger.info("Stopped at step %d%s.", assembly.course.step, saved)
        towers.cluster.leave()
        raise
    towers.cluster.leave()
    return Outcome(plan.folder, _conclusion(plan, assembly, was_complete, waiting))


def _take_steps(plan: Plan, assembly: "Assembly", manager: "SessionManager") -> tuple[bool, int]:
    """Returns whether the run was complete already, and its last steps that changed no weight."""
    folder, course, own = manager.logdir, assembly.course, assembly.classifier.own
    before = os.listdir(folder) if folder and folder.is_dir() else []
    waiting = 0
    with manager.managed_session() as sess, contextlib.ExitStack() as stack:
        stack.callback(assembly.progress.close)
        assembly.locate(sess)
        start = course.step
        if folder:
            stack.enter_context(undoing_a_false_start(folder, before, lambda: course.step > start))
            validation = plan.validation.checksum if plan.validation else "no data"
            manager.score_on(validation, as_before=plan.validates_as_before)
        if assembly.validation:
            assembly.patience.recall(manager, start)
        complete = manager.restored_from is not None and not course.steps_left
        with manager.cluster.together():
            if complete:
                refuse_idle_changes(plan, start, own)
            else:
                _refuse_idle_steps(plan, course, assembly.trainer.waiting_steps(sess))
        if folder and not complete:
            _record(plan, folder, start, own)
        assembly.trainer.run(sess, manager)
        waiting = assembly.trainer.waiting_steps(sess)
    return complete, waiting


def _record(plan: Plan, folder: Path, step: int, own: "OwnModel | None") -> None:
    """Stores what the checkpoints after `step` are of."""
    config = plan.config()
    if own:
        store_graph(folder, step, own.stored.SerializeToString(deterministic=True))
        config = dataclasses.replace(config, function_checksum=own.checksum)
    if plan.backbone and not plan.stored:
        store_graph(folder, 0, plan.backbone.content)
    if plan.source:
        config = dataclasses.replace(config, weights_checksum=plan.source.checksum)
    (config.going_on_from(plan.stored, step) if plan.stored else config).write(folder)


def _introduce(plan: Plan, towers: "Towers", parameters: int) -> None:
    settings, cluster = plan.settings, towers.cluster
    shape = "×".join(map(str, settings.preprocessing.shape))
    host = f" on host {cluster.index} of {cluster.size}" if cluster.size > 1 else ""
    model, schedule, optimizer = settings.model, settings.schedule, settings.optimizer
    lines = [
        f"Model: {model.model}, {parameters:,} parameters, {shape} input, {model.precision}.",
        f"Devices: {' '.join(towers.devices)}{host}, {schedule.batch_size} examples each.",
    ]
    if plan.dataset:
        held = f"{len(plan.validation):,}" if plan.validation else "no"
        lines.append(
            f"Data: {plan.dataset.name}, {plan.epoch_size:,} training and {held} validation "
            f"examples in {len(plan.class_names)} classes. {plan.dataset.reading}"
        )
    factor = settings.weights.head_lr_multiplier
    head = f", {factor:g} times that for the head" if factor != 1 else ""
    frozen = ", batch-norm statistics frozen" if settings.weights.freeze_batch_norm else ""
    rate = f"{schedule.lr_schedule} schedule from {optimizer.learning_rate:g}"
    lines.append(f"Optimizer: {optimizer.optimizer}, {rate}{head}{frozen}.")
    for line in lines:
        logger.info("%s", line)


def _conclusion(plan: Plan, assembly: "Assembly", was_complete: bool, waiting: int) -> list[str]:
    course, validation = assembly.course, assembly.validation
    if assembly.progress.skipped:
        logger.warning("Bad training examples were skipped %d times.", assembly.progress.skipped)
    impatient = assembly.patience.is_spent
    limits = "--patience" if impatient else "--max_epochs or --max_steps"
    lines = [
        f"The run is already complete at step {course.step}. Raise {limits} to extend it."
        if was_complete
        else f"Trained to step {course.step}, epoch {course.epoch:.2f}."
    ]
    if waiting:
        lines.append(
            f"Not applied yet: the gradients of the last {waiting} step(s), which an extension "
            "goes on from (--accumulate)."
        )
    if impatient and not was_complete:
        lines.append(
            "Validation has stopped improving (--patience). --checkpoint=best gives the best."
        )
    if validation and validation.latest and validation.latest["loss"] is not None:
        lines.append(f"Validation: {describe(validation.latest)}")
    return [*lines, f"Run folder: {plan.folder}"] if plan.folder else lines


def _refuse_idle_steps(plan: Plan, course: "Course", waiting: int) -> None:
    """Those that could not show in the weights. `waiting` steps have been accumulated so far."""
    optimizer, steps = plan.settings.optimizer, course.steps_left
    if not steps:
        return
    if not np.float32(optimizer.learning_rate):
        raise OptionError(
            "With a --learning_rate of 0 no weight would change. --max_steps=0 only validates."
        )
    if plan.dataset and len(plan.class_names) == 1:
        raise UserError(
            f"{plan.dataset.path} has only one class, so there is nothing to learn. Give the "
            "folder that holds the classes' folders, or their table."
        )
    changes = (waiting + steps) // optimizer.accumulate
    before = plan.stored.flags if plan.stored else {}
    # A run that was stopped just before its end may have only such steps left.
    if not changes and before.get("accumulate") != optimizer.accumulate:
        raise OptionError(
            f"--accumulate={optimizer.accumulate} is more than the {steps} steps to take, so no "
            "weight would change. Lower it, or raise --max_epochs or --max_steps."
        )
    if not optimizer.average_decay or course.step:
        return
    share = optimizer.average_decay**changes
    finding = f"At the end, {share:.0%} of the averages would still be the first weights."
    if share > _LARGEST_SHARE:
        raise OptionError(f"{finding} Lower --average_decay, or train for longer.")
    if share > _NOTICEABLE_SHARE:
        logger.warning("%s Lower --average_decay.", finding)
