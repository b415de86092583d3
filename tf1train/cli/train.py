"""`tf1train train`: checks what can be checked at once, and only then loads TensorFlow."""

import logging
from typing import TYPE_CHECKING

from tf1train.cli import data_flags, model_flags, runtime, train_flags, train_hosts
from tf1train.cli.flags import FlagError, Options, names_defined_by, numbers
from tf1train.cli.train_flags import define_flags
from tf1train.cli.train_plan import make_plan

if TYPE_CHECKING:
    from tf1train.towers.towers import Towers

__all__ = ["define_flags", "run"]

logger = logging.getLogger(__name__)


def run(options: Options) -> None:
    _check_lists(options)
    train_hosts.resolve_hosts(options)
    if len(options.worker_hosts) > 1:
        towers = _towers(options)
        plan = train_hosts.agree_on_plan(options, towers.cluster)
    else:
        plan = make_plan(options, hosts=1)
        towers = _towers(options)
    _mention_idle_flags(options)

    from tf1train.cli.train_job import train

    train(plan, towers)


def _towers(options: Options) -> "Towers":
    runtime.load_tensorflow()
    from tf1train.towers.cluster import Cluster

    replicated = options.variable_update == "replicated"
    return model_flags.towers_from(
        options,
        variable_update=options.variable_update,
        all_reduce=options.all_reduce if replicated else "auto",
        xla=options.xla,
        cluster=Cluster(options.worker_hosts, options.task_index, timeout=options.host_timeout),
    )


def _check_lists(options: Options) -> None:
    numbers(options, "lr_boundaries", float)
    numbers(options, "permanent_steps", int)
    numbers(options, "profile_steps", int)
    model_flags.scope_map(options)
    if max(numbers(options, "dgc_sparsity", float), default=1) >= 1:
        raise FlagError("--dgc_sparsity takes one or more values below 1.")


def _mention_idle_flags(options: Options) -> None:
    reading = (data_flags.define_source_flags, data_flags.define_augmentation_flags)
    data_names = {name for define in reading for name in names_defined_by(define)} - {"num_train"}
    rules = [
        ({"mode", "random_pad_prob"}, True, ""),
        ({"lr_boundaries"}, options.lr_schedule != "piecewise", " without --lr_schedule=piecewise"),
        ({"sync_batch_norm"}, options.freeze_batch_norm, " with --freeze_batch_norm"),
        (
            {"all_reduce"},
            options.variable_update != "replicated",
            " without --variable_update=replicated",
        ),
        (
            set(names_defined_by(train_flags.define_compression_flags)),
            options.optimizer != "dgc_momentum",
            " without --optimizer=dgc_momentum",
        ),
        (
            {*data_names, "eval_steps", "input_queue_memory_factor"},
            options.synthetic,
            " with --synthetic",
        ),
        (
            {"profile_steps", "histogram_steps", "save_steps", "save_secs", "permanent_steps"},
            options.synthetic and not options.ckpt_save_path and options.task_index == 0,
            " with --synthetic, unless --ckpt_save_path gives it a folder",
        ),
    ]
    for names, idle, reason in rules:
        for name in sorted(names & options.given) if idle else ():
            logger.warning("--%s has no effect%s.", name, reason)
