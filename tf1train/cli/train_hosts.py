"""Which hosts a run spans, and how the others come to the first host's plan."""

import dataclasses
import json
import os
from typing import TYPE_CHECKING

from tf1train.checkpoints.run_config import RunConfig
from tf1train.cli import data_flags
from tf1train.cli.flags import FlagError, Options
from tf1train.cli.train_plan import DATA_PATHS, LOCAL_FLAGS, Plan, make_plan
from tf1train.data import Preprocessing
from tf1train.errors import UserError

if TYPE_CHECKING:
    from tf1train.towers.cluster import Cluster

# These shape the graph, which must be the same everywhere.
_SAME_ON_EVERY_HOST = ("num_gpus", "variable_update", "worker_hosts")
_MAY_DIFFER = {*DATA_PATHS, "pretrained_ckpt_path", "num_readers", "num_preprocess_threads"}


def resolve_hosts(options: Options) -> None:
    """Fills `worker_hosts` and `task_index` from TF_CONFIG, unless the flags give them."""
    if not options.worker_hosts and os.environ.get("TF_CONFIG", "").strip():
        options.worker_hosts, index = _read_tf_config(os.environ["TF_CONFIG"])
        options.task_index = index if options.task_index is None else options.task_index
    options.worker_hosts = options.worker_hosts or []
    if len(options.worker_hosts) > 1 and options.task_index is None:
        raise FlagError("--worker_hosts needs --task_index: this host's place in the list.")
    options.task_index = options.task_index or 0
    if options.task_index >= max(len(options.worker_hosts), 1):
        raise FlagError(f"--task_index={options.task_index} is not a place in --worker_hosts.")


def _read_tf_config(text: str) -> tuple[list[str], int]:
    try:
        config = json.loads(text)
        jobs = {job: list(hosts) for job, hosts in config.get("cluster", {}).items() if hosts}
        if not jobs:
            return [], 0
        job, index = config["task"]["type"], int(config["task"]["index"])
        first = jobs.get("chief", []) + jobs.get("master", [])
        if unused := {*jobs, job} - {"chief", "master", "worker"}:
            raise UserError(f"TF_CONFIG has a {min(unused)} job, but every host here is a worker.")
        return first + jobs.get("worker", []), index + (len(first) if job == "worker" else 0)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"Cannot read TF_CONFIG ({type(error).__name__}: {error}).") from None


def agree_on_plan(options: Options, cluster: "Cluster") -> Plan:
    """The first host's plan. A host whose flags or data differ from it stops all of them."""
    plan = None
    with cluster.together():
        if cluster.is_chief:
            plan = make_plan(options, cluster.size)
    config = cluster.share(dataclasses.asdict(plan.config()) if plan else None)[0]
    with cluster.together():
        return plan or _follow(options, RunConfig(**config))


def _follow(options: Options, first: RunConfig) -> Plan:
    given = (
        options.given - LOCAL_FLAGS - _MAY_DIFFER - ({"stem"} if options.stem == "auto" else set())
    )
    differences = [
        f"--{name} is {getattr(options, name)} here and {first.flags[name]} on host 0"
        for name in sorted({*given, *_SAME_ON_EVERY_HOST})
        if getattr(options, name) != first.flags[name]
    ]
    if differences:
        raise UserError(f"The hosts' flags differ: {'; '.join(differences)}.")
    own = (
        LOCAL_FLAGS
        | options.given - {"stem"}
        | (DATA_PATHS if DATA_PATHS & options.given else set())
    )
    vars(options).update({name: value for name, value in first.flags.items() if name not in own})
    dataset = None if options.synthetic else data_flags.open_data(options)
    if dataset and dataset.fingerprint != first.data_fingerprint:
        raise UserError(f"The hosts' data differ: {dataset.path} is not what host 0 has.")
    return Plan(
        options, None, dataset, Preprocessing.from_json(first.preprocessing), first.class_names
    )
