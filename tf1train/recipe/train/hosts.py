"""The hosts and the towers of a run, and how the other hosts come to the first one's plan."""

import base64
import dataclasses
import json
import logging
import os
from typing import TYPE_CHECKING

from tf1train import runtime
from tf1train.checkpoints.run_config import RunConfig
from tf1train.errors import OptionError, UserError
from tf1train.recipe.settings import DATA_PATHS, LOCAL_OPTIONS, Devices, TrainOptions
from tf1train.recipe.stored_run import Origin, typed
from tf1train.recipe.train.plan import Plan, make_plan, settle

if TYPE_CHECKING:
    from tf1train.towers.cluster import Cluster
    from tf1train.towers.towers import Towers

logger = logging.getLogger(__name__)

# These shape the graph, which must be the same everywhere.
_SAME_ON_EVERY_HOST = {"num_gpus", "variable_update", "worker_hosts"}
_MAY_DIFFER = {*DATA_PATHS, "pretrained_ckpt_path", "num_readers", "num_preprocess_threads"}


def with_hosts(asked: TrainOptions) -> TrainOptions:
    """With `worker_hosts` and `task_index`, from TF_CONFIG unless they are given."""
    hosts, index = asked.devices.worker_hosts, asked.devices.task_index
    if not hosts and os.environ.get("TF_CONFIG", "").strip():
        hosts, own = _read_tf_config(os.environ["TF_CONFIG"])
        index = own if index is None else index
    if len(hosts) > 1 and index is None:
        raise OptionError("--worker_hosts needs --task_index: this host's place in the list.")
    if index and index >= len(hosts):
        raise OptionError(f"--task_index={index} is not a place in --worker_hosts.")
    return asked.replace(worker_hosts=hosts, task_index=index or 0)


def make_towers(devices: Devices, owns_process: bool) -> "Towers":
    """Loads TensorFlow. GPUs are hidden for good, so only from a command's own process."""
    runtime.load_tensorflow()
    from tf1train.towers import gpus
    from tf1train.towers.cluster import Cluster
    from tf1train.towers.devices import is_gpu
    from tf1train.towers.towers import Towers

    if owns_process and devices.device == "cpu":
        gpus.hide_gpus()
    towers = Towers(
        devices.num_gpus,
        device=devices.device,
        gpu_memory_fraction=devices.gpu_memory_fraction,
        variable_update=devices.variable_update,
        all_reduce=devices.all_reduce if devices.variable_update == "replicated" else "auto",
        xla=devices.xla,
        stock_kernels=devices.stock_kernels,
        cluster=Cluster(
            devices.worker_hosts, devices.task_index or 0, timeout=devices.host_timeout
        ),
    )
    if devices.gpu_memory_fraction and not is_gpu(towers.devices[0]):
        logger.warning("--gpu_memory_fraction has no effect on the CPU.")
    return towers


def _read_tf_config(text: str) -> tuple[tuple[str, ...], int]:
    try:
        config = json.loads(text)
        cluster = config.get("cluster", {})
        jobs = {job: _addresses(job, tasks) for job, tasks in cluster.items() if tasks}
        if not jobs:
            return (), 0
        job, index = config["task"]["type"], int(config["task"]["index"])
        first = jobs.get("chief", []) + jobs.get("master", [])
        if unused := {*jobs, job} - {"chief", "master", "worker"}:
            raise UserError(f"TF_CONFIG has a {min(unused)} job, but every host here is a worker.")
        if not 0 <= index < len(jobs.get(job, ())):
            raise UserError(f"TF_CONFIG makes this host {job} {index}, which its cluster lacks.")
        return (*first, *jobs.get("worker", [])), index + (len(first) if job == "worker" else 0)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"Cannot read TF_CONFIG ({type(error).__name__}: {error}).") from None


def _addresses(job: str, tasks: object) -> list[str]:
    """A job is a list of addresses, or a map from each task's index to its address."""
    if isinstance(tasks, dict):
        by_index = {int(index): address for index, address in tasks.items()}
        if missing := set(range(len(tasks))) - by_index.keys():
            raise UserError(f"TF_CONFIG has no address for {job} {min(missing)}. List every host.")
        tasks = [by_index[index] for index in range(len(tasks))]
    if not isinstance(tasks, list) or not all(isinstance(address, str) for address in tasks):
        raise UserError(f"TF_CONFIG must give the {job} job as a list or a map of addresses.")
    return tasks


def agree_on_plan(asked: TrainOptions, cluster: "Cluster") -> Plan:
    """The first host's plan. A host whose flags or data differ from it stops all of them."""
    plan = None
    with cluster.together():
        if cluster.is_chief:
            plan = make_plan(asked)
    config = cluster.share(dataclasses.asdict(plan.config()) if plan else None)[0]
    with cluster.together():
        plan = plan or _follow(asked, typed(RunConfig(**config)))
        splits = [plan.dataset.split("train"), plan.validation] if plan.dataset else []
        checksums = [split.checksum for split in splits if split]
    if plan.settings.model.is_on_features:
        plan = _with_the_backbone(plan, cluster)
    for host, theirs in enumerate(everyones := cluster.share(checksums)):
        if theirs != everyones[0]:
            split = "training" if theirs[0] != everyones[0][0] else "validation"
            raise UserError(
                f"The hosts' data differ: the {split} images of host {host} have the same names as "
                "those of host 0, but other content. Copy the data again."
            )
    return plan


def _with_the_backbone(plan: Plan, cluster: "Cluster") -> Plan:
    """Only the first host needs the stored model. Its weights come with the other variables."""
    from tf1train.recipe.model.backbone import Backbone

    text = cluster.share(plan.backbone and base64.b64encode(plan.backbone.content).decode())[0]
    return dataclasses.replace(plan, backbone=Backbone.of_content(base64.b64decode(text)))


def _follow(asked: TrainOptions, first: RunConfig) -> Plan:
    """As if it resumed the first host's run."""
    shared = asked.given - LOCAL_OPTIONS - _MAY_DIFFER
    if asked.model.stem == "auto":
        shared -= {"stem"}
    differences = [
        f"--{name} is {asked[name]} here and {first.flags[name]} on host 0"
        for name in sorted(shared | _SAME_ON_EVERY_HOST)
        if (asked[name] or None) != (first.flags[name] or None)
    ]
    if differences:
        raise UserError(f"The hosts' flags differ: {'; '.join(differences)}.")
    own = asked.without(shared - {"model"}).replace(profile_steps=first.flags["profile_steps"])
    plan = settle(own, first, Origin())
    if plan.dataset and plan.dataset.fingerprint != first.data_fingerprint:
        raise UserError(f"The hosts' data differ: {plan.dataset.path} is not what host 0 has.")
    return plan
