"""Runs the train command's graph, and tells the user what happens."""

import contextlib
import functools
import logging

import tensorflow.compat.v1 as tf

from tf1train.checkpoints.loading import in_scope, warm_start
from tf1train.cli import model_flags
from tf1train.cli.flags import Options, numbers
from tf1train.cli.train_graph import TrainGraph
from tf1train.cli.train_plan import Plan
from tf1train.models import catalog, pretrained
from tf1train.session.manager import SessionManager
from tf1train.session.signals import Interrupted
from tf1train.towers.towers import Towers
from tf1train.training.evaluation import describe
from tf1train.training.loop import LoopState, run_loop

logger = logging.getLogger(__name__)


def train(plan: Plan, towers: Towers) -> None:
    options = plan.options
    with tf.Graph().as_default():
        with towers.cluster.together():
            graph = TrainGraph(plan, towers)
        _introduce(plan, towers)
        manager = SessionManager(
            plan.folder,
            towers=towers,
            init_fn=functools.partial(_warm_start, options)
            if options.pretrained_ckpt_path
            else None,
            save_secs=options.save_secs,
            save_steps=options.save_steps,
            summary_secs=30,
            max_to_keep=options.max_to_keep,
            permanent_steps=numbers(options, "permanent_steps", int),
            scope_map=model_flags.scope_map(options),
            exclude_scopes=options.exclude_scopes or (),
        )
    try:
        with manager.managed_session() as sess, contextlib.closing(graph.progress):
            graph.locate(sess)
            complete = manager.restored_from is not None and not graph.course.steps_left
            if manager.logdir and not complete:
                plan.config().write(manager.logdir)
            if manager.restored_from and "pretrained_ckpt_path" in options.given:
                logger.info("--pretrained_ckpt_path has no effect: the run has a checkpoint.")
            state = LoopState(sess, manager, graph.course.step)
            run_loop(
                state, graph.train_op, graph.hooks, finished=lambda: not graph.course.steps_left
            )
    except Interrupted:
        saved = f" and saved in {plan.folder}. The same command resumes" if plan.folder else ""
        logger.info("Stopped at step %d%s.", graph.course.step, saved)
        towers.cluster.leave()
        raise
    towers.cluster.leave()
    _conclude(plan, graph, complete)


def _introduce(plan: Plan, towers: Towers) -> None:
    options, cluster = plan.options, towers.cluster
    parameters = sum(variable.shape.num_elements() for variable in tf.trainable_variables())
    shape = "×".join(map(str, plan.preprocessing.shape))
    logger.info(
        "Model: %s, %s parameters, %s input, %s.",
        options.model,
        f"{parameters:,}",
        shape,
        options.precision,
    )
    host = f" on host {cluster.index} of {cluster.size}" if cluster.size > 1 else ""
    logger.info(
        "Devices: %s%s, %d examples each.", " ".join(towers.devices), host, options.batch_size
    )
    if plan.dataset:
        validation = plan.validation
        held = f"{len(validation):,}" if validation else "no"
        logger.info(
            "Data: %s, %s training and %s validation examples in %d classes.",
            *(plan.dataset.name, f"{plan.epoch_size:,}", held, len(plan.class_names)),
        )
    factor = options.head_lr_multiplier
    logger.info(
        "Optimizer: %s, %s schedule from %g%s%s.",
        options.optimizer,
        options.lr_schedule,
        options.learning_rate,
        f", {factor:g} times that for the head" if factor != 1 else "",
        ", batch-norm statistics frozen" if options.freeze_batch_norm else "",
    )


def _warm_start(options: Options, sess: tf.Session) -> None:
    source = options.pretrained_ckpt_path
    if pretrained.is_pretrained_source(source):
        source = pretrained.load_pretrained(source, options.model)
    found = warm_start(
        sess,
        source,
        scope_map=model_flags.scope_map(options),
        exclude_scopes=options.exclude_scopes or (),
    )
    head = catalog.MODELS[options.model].head_scope
    if any(in_scope(name, head) for name in found.other_shape):
        logger.info("Replaced the head with a new one for %d classes.", options.num_classes)


def _conclude(plan: Plan, graph: TrainGraph, complete: bool) -> None:
    if graph.progress.skipped:
        logger.warning("Bad training examples were skipped %d times.", graph.progress.skipped)
    step = graph.course.step
    if complete:
        print(
            f"The run is already complete at step {step}. "
            "Raise --max_epochs or --max_steps to extend it."
        )
    else:
        print(f"Trained to step {step}, epoch {graph.course.epoch:.2f}.")
    latest = graph.validation.latest if graph.validation else None
    if latest and latest["loss"] is not None:
        print(f"Validation: {describe(latest)}")
    if plan.folder:
        print(f"Run folder: {plan.folder}")
