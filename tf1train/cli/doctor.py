"""`tf1train doctor`: what is installed, whether it works, and what to fix."""

import importlib.metadata
import platform
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import tf1train
from tf1train.cli import runtime
from tf1train.cli.flags import Flags, Options
from tf1train.cores import usable_cores
from tf1train.errors import UserError

# Each optional package, and what needs it.
_EXTRAS = {
    "huggingface_hub": "hf: weights",
    "safetensors": "pretrained weights",
    "scipy": ".mat files",
    "tensorboard": "viewing curves",
}
_NOISE = ("Graph execution error", "Detected at node", "Node:")
_RAMP = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
# Samples the ramp at pixels 0.75 and 2.25 along each axis.
_ZOOM = np.array([[0.75, 0, 0, 0, 0.75, 0]], np.float32)
_ZOOMED_RAMP = [3.75, 5.25, 9.75, 11.25]


class Finding(NamedTuple):
    topic: str
    text: str
    fix: str = ""
    # Something fails or is wrong, as opposed to being absent or slow.
    broken: bool = False


def define_flags(flags: Flags) -> None:
    flags.boolean("strict", False, "Also fail if something works only through a slower fallback.")


def run(options: Options) -> None:
    print(f"{'tf1train':<16}{tf1train.__version__}")
    print(f"{'Python':<16}{platform.python_version()} on {platform.platform(terse=True)}")
    try:
        runtime.load_tensorflow()
        import tensorflow.compat.v1 as tf
    except ImportError as error:
        raise UserError(f"TensorFlow does not load: {error}. Reinstall it with pip.") from None

    findings = [*_devices(tf), *_sampler(tf), _array_kernels(), _extras()]
    for finding in findings:
        print(f"{finding.topic:<16}{finding.text}")
    fixes = list(dict.fromkeys(finding.fix for finding in findings if finding.fix))
    print("\nTo fix:" if fixes else "\nNothing to fix.")
    for fix in fixes:
        print(f"- {fix}")
    if failed := [f.topic for f in findings if f.broken or (f.fix and options.strict)]:
        raise UserError(f"These checks failed: {', '.join(failed)}.")


def _devices(tf: Any) -> Iterator[Finding]:
    cuda = f"CUDA {tf.sysconfig.get_build_info().get('cuda_version') or ''}".strip()
    target = cuda if tf.test.is_built_with_cuda() else "CPUs only"
    yield Finding("TensorFlow", f"{tf.__version__}, built for {target}")
    yield Finding("CPU", f"{usable_cores()} cores, {platform.machine()}")
    gpus = tf.config.list_physical_devices("GPU")
    for number, gpu in enumerate(gpus):
        details = tf.config.experimental.get_device_details(gpu)
        capability = ".".join(map(str, details.get("compute_capability", "?")))
        name = details.get("device_name", gpu.name)
        yield Finding(f"GPU {number}", f"{name}, compute capability {capability}")
    if not gpus:
        fix = (
            "There is an NVIDIA driver, but TensorFlow sees no GPU. Check CUDA_VISIBLE_DEVICES, "
            f"and `pip install 'tensorflow[and-cuda]=={tf.__version__}'`."
        )
        text = "none visible, so towers run on logical CPU devices"
        yield Finding("GPU", text, fix if shutil.which("nvidia-smi") else "")


def _sampler(tf: Any) -> Iterator[Finding]:
    from tf1train.ops import library, sampler

    try:
        _, build = library.load(library.PATH)
    except library.UnavailableError as error:
        yield Finding("Sampler", "the slower reference, in ordinary ops", str(error))
        yield _try_sampler(tf, "CPU", "reference")
        return
    yield Finding("Sampler", f"native, built for TensorFlow {build.tensorflow} by {build.compiler}")
    targets = " ".join(f"sm_{architecture}" for architecture in build.architectures)
    kernels = f"CUDA {build.cuda} for {targets}" if build.cuda else "not built"
    yield Finding("CUDA kernels", kernels, sampler.why_not_native() or "")
    yield _try_sampler(tf, "CPU", "native")
    if build.cuda and tf.config.list_physical_devices("GPU"):
        yield _try_sampler(tf, "GPU", "native")


def _try_sampler(tf: Any, device: str, impl: str) -> Finding:
    """Samples a ramp, whose values and gradients are known in closed form."""
    topic = f"Sampler on {device}"
    fix = "Rebuild the sampler as BUILD.md describes, or pass impl='reference' meanwhile."
    config = tf.ConfigProto(gpu_options={"allow_growth": True})
    try:
        with tf.Graph().as_default(), tf.device(f"/{device}:0"):
            values = (_RAMP, _ZOOM)
            inputs = [tf.placeholder(tf.float32, value.shape) for value in values]
            output = tf1train.spatial_transformer(inputs[0], inputs[1], (2, 2), impl=impl)
            fetches = [output, *tf.gradients(output, inputs)]
            with tf.Session(config=config) as session:
                found = session.run(fetches, dict(zip(inputs, values, strict=True)))
    except tf.errors.OpError as error:
        # The message goes on about the stack that built the op.
        lines = [line for line in error.message.splitlines() if line and not line[0].isspace()]
        cause = next((line for line in lines if not line.startswith(_NOISE)), type(error).__name__)
        return Finding(topic, f"failed: {cause}", fix, True)
    weights = [0.25, 0.75, 0.75, 0.25]
    wanted: list[Any] = [_ZOOMED_RAMP, np.outer(weights, weights), [0, 0, 8, 0, 0, 32]]
    if all(np.allclose(a.ravel(), np.ravel(b)) for a, b in zip(found, wanted, strict=True)):
        return Finding(topic, "values and gradients are right")
    return Finding(topic, "gave wrong values or gradients", fix, True)


def _array_kernels() -> Finding:
    from tf1train.ops import arrays, library

    try:
        best, *others = arrays.cpu_module().instruction_sets()
    except RuntimeError:
        fix = library.REBUILD if library.PATH.exists() else ""
        return Finding("CPU kernels", "not built, so ops.warp_affine is unavailable", fix)
    if arrays.warp_affine(_RAMP, _ZOOM, (2, 2)).ravel().tolist() != _ZOOMED_RAMP:
        return Finding("CPU kernels", f"{best} gave wrong values", library.REBUILD, True)
    return Finding("CPU kernels", best + (f" (also {', '.join(others)})" if others else ""))


def _extras() -> Finding:
    states = []
    for package, use in _EXTRAS.items():
        try:
            states.append(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            states.append(f"no {package} (for {use})")
    return Finding("Extras", ", ".join(states))
