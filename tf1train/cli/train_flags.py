"""The train command's flags."""

from tf1train.cli import data_flags, model_flags
from tf1train.cli.flags import Flags
from tf1train.optimizers.by_name import LEARNING_RATES


def define_flags(flags: Flags) -> None:
    flags.group("The run (flags left out at a resume come from its config.json)")
    flags.string("ckpt_save_path", None, "Its folder. By default, ckpt/<model>-<data name>.")
    flags.integer("max_steps", None, "Stop at this step, counted across restarts.", minimum=0)
    flags.number(
        "max_epochs",
        None,
        "Stop at this epoch. With no limit given: 5 on the sample or with pretrained weights, "
        "100 with the piecewise schedule, otherwise 30.",
        minimum=0,
    )
    flags.integer("batch_size", 32, "Examples for each tower.", minimum=1)
    flags.integer(
        "seed", 0, "For the weights, the order and the augmentation.", minimum=0, maximum=2**31 - 1
    )
    define_machine_flags(flags)
    data_flags.define_source_flags(flags)
    flags.boolean("synthetic", False, "Time the model alone, on random input.")
    flags.integer("input_queue_memory_factor", 4, "Batches that the queue holds.", minimum=1)
    model_flags.define_model_flags(flags)
    model_flags.define_layout_flag(flags)
    flags.choice(
        "precision", "float32", ["float32", "bfloat16", "float16"], "Weights stay float32."
    )
    flags.boolean("sync_batch_norm", False, "Normalise with the moments of all towers.")
    data_flags.define_preprocessing_flags(flags)
    data_flags.define_augmentation_flags(flags)
    _define_optimizer_flags(flags)

    flags.group("Starting from other weights")
    flags.string(
        "pretrained_ckpt_path",
        None,
        "A TensorFlow checkpoint, a .safetensors file, or hf:timm/resnet18.a1_in1k. "
        "Used only while the run folder has no checkpoint.",
    )
    flags.number(
        "head_lr_multiplier",
        None,
        "Scales the head's steps. By default 1, or more when adamw fine-tunes at its default rate.",
        minimum=0,
    )
    flags.boolean(
        "freeze_batch_norm",
        None,
        "Normalise with the stored statistics, and keep them. On by default when adamw fine-tunes "
        "hf: or .safetensors weights at its default rate; --freeze_batch_norm=false turns it off.",
    )
    flags.strings("freeze_scopes", None, "Scopes whose weights are not trained, as in stem,stage1.")
    model_flags.define_scope_flags(flags)
    flags.strings("exclude_scopes", None, "Scopes that start afresh instead of being loaded.")

    flags.group("Logs and checkpoints (0 turns an interval off)")
    flags.integer("log_steps", 10, "Steps between lines of the log.", minimum=0)
    flags.integer("eval_steps", None, "Steps between validations. By default, an epoch.", minimum=0)
    flags.integer("save_steps", None, "Steps between checkpoints.", minimum=0)
    flags.number("save_secs", 600, "Seconds between checkpoints.", minimum=0)
    flags.integer("max_to_keep", 20, "The newest checkpoints to keep; 0 keeps all.", minimum=0)
    flags.strings("permanent_steps", None, "Steps to save at, and keep for good.")
    flags.integer("histogram_steps", 0, "Steps between weight and gradient histograms.", minimum=0)
    flags.strings("profile_steps", None, "Steps to write a trace of, as in 10,11.")

    flags.group("Accepted for old command lines, without effect")
    flags.string("mode", None, "The command says what to do.")
    flags.number("random_pad_prob", None, "--pad_crop pads and crops.")


def define_machine_flags(flags: Flags) -> None:
    """These describe one process, so they never come from config.json or from another host."""
    model_flags.define_device_flags(flags)
    flags.choice(
        "variable_update",
        "parameter_server",
        ["parameter_server", "replicated"],
        "One set of variables, or a copy for each tower.",
    )
    flags.choice(
        "all_reduce",
        "auto",
        ["auto", "nccl", "hierarchical", "cpu"],
        "How replicated towers sum their gradients.",
    )
    flags.boolean("xla", False, "Compile the towers with XLA.")
    flags.group("Several hosts (no authentication: for private networks only)")
    flags.strings("worker_hosts", None, "Every host as host:port. TF_CONFIG works too.")
    flags.integer("task_index", None, "This host's place in that list, from 0.", minimum=0)
    flags.number("host_timeout", 120, "Seconds that a host may be silent.", minimum=1)


def _define_optimizer_flags(flags: Flags) -> None:
    flags.group("Optimizer")
    flags.choice(
        "optimizer",
        None,
        list(LEARNING_RATES),
        "By default momentum, adamw with pretrained weights, and adamax for srnet.",
    )
    flags.number(
        "learning_rate",
        None,
        "The peak rate. By default it suits the optimizer, the batch and any pretrained weights.",
        minimum=0,
    )
    flags.number(
        "weight_decay",
        None,
        "Replaces the model's L2 factor. For adamw it is the decoupled decay, by default 0.01.",
        minimum=0,
    )
    flags.choice(
        "lr_schedule", "cosine", ["cosine", "constant", "piecewise"], "How the rate falls."
    )
    flags.integer(
        "warmup_steps",
        None,
        "By default 0, or for cosine a tenth of the run and at most 5 epochs.",
        minimum=0,
    )
    flags.strings("lr_boundaries", ["30", "60", "90"], "Epochs at which piecewise divides by 10.")
    define_compression_flags(flags)


def define_compression_flags(flags: Flags) -> None:
    flags.group("Deep Gradient Compression (--optimizer=dgc_momentum)")
    flags.integer(
        "rampup_begin_step", None, "Its first step. By default, the end of the warm-up.", minimum=0
    )
    flags.integer(
        "rampup_steps",
        None,
        "Steps until the last sparsity. By default a fifth of the run and at most 4 epochs.",
        minimum=0,
    )
    flags.strings(
        "dgc_sparsity", ["0.75", "0.9375", "0.984375", "0.996", "0.999"], "The ramp's stages."
    )
    flags.number(
        "dgc_clip_norm", None, "Clip each host's gradient before it accumulates.", minimum=0
    )
