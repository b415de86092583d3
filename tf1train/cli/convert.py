"""`tf1train convert`: any readable data set to TFRecord shards."""

import logging
import os

from tf1train.cli import data_flags
from tf1train.cli.flags import FlagError, Flags, Options
from tf1train.data.conversion import write_shards
from tf1train.data.dataset import Dataset
from tf1train.data.formats.names import split_within
from tf1train.data.split import Split

logger = logging.getLogger(__name__)


def define_flags(flags: Flags) -> None:
    flags.arguments("[DATA [OUTPUT_DIR]]")
    flags.group("Output")
    flags.string("output_dir", None, "A new or an empty folder for the shards.")
    flags.integer("num_shards", None, "For each split. By default 128 MB a shard.", minimum=1)
    flags.integer("seed", 0, "Sets the order of the records.")
    flags.boolean("overwrite", False, "Replace an earlier conversion in that folder.")
    data_flags.define_format_flags(flags)
    data_flags.define_subset_flags(flags)


def run(options: Options) -> None:
    arguments = list(options.arguments)
    if arguments and data_flags.data_path(options) is None:
        options.data_dir = arguments.pop(0)
    output = options.output_dir or (arguments.pop(0) if arguments else None)
    if arguments or not output:
        raise FlagError("Give the data and a folder: --data_dir=DATA --output_dir=FOLDER.")
    output = os.path.expanduser(output)
    dataset = data_flags.open_data(options)
    inside = dataset.path if os.path.isdir(dataset.path) else os.path.dirname(dataset.path)
    if os.path.realpath(output) == os.path.realpath(inside):
        raise FlagError("--output_dir must not be the data's own folder.")
    splits = _splits(dataset, options)
    written = write_shards(
        splits,
        dataset.class_names,
        output,
        num_shards=options.num_shards,
        seed=options.seed,
        skip=options.on_bad_example == "skip",
        overwrite=options.overwrite,
        threads=options.num_preprocess_threads,
    )
    for name, (count, shards) in written.items():
        skipped = f", {len(splits[name]) - count} skipped" if count < len(splits[name]) else ""
        print(f"{name}: {count} examples in {shards} shard{'s' * (shards > 1)}{skipped}")
    print(f"Wrote {len(dataset.class_names)} classes to {output}")


def _splits(dataset: Dataset, options: Options) -> dict[str, Split]:
    """The splits as they are. A share is held out only on request."""
    asked = "validation_share" in options.given and options.validation_share > 0
    if asked and dataset.stored_splits in ((), ("train",)):
        return {name: dataset.split(name) for name in ("train", "validation")}
    if asked:
        logger.warning("--validation_share has no effect: the data has its own splits.")
    splits = {name: dataset.stored(name) for name in dataset.stored_splits}
    if not splits:
        name = split_within(os.path.basename(os.path.abspath(dataset.path)))
        splits = {name or "data": dataset.main_split}
    return {
        name: split.at_most(
            options.num_train if name in ("train", "data") else options.num_validation
        )
        for name, split in splits.items()
    }
