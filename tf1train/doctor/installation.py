"""What is installed, whether it works, and what to fix."""

import importlib.metadata
import platform
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import tf1train
from tf1train import native, runtime
from tf1train.compat import extra
from tf1train.errors import UserError
from tf1train.runtime import usable_cores

# Each optional package, and what needs it.
_EXTRAS = {
    "ai_edge_litert": "TFLite exports",
    "huggingface_hub": "hf: weights",
    "onnxruntime": "ONNX exports",
    "safetensors": "pretrained weights",
    "scipy": ".mat files",
    "tensorboard": "viewing curves",
    "tf2onnx": "ONNX exports",
}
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


def software() -> list[Finding]:
    tf = _tensorflow()
    return [*_sampler(tf), _array_kernels(), _convolutions(tf), _old_programs(), _extras()]


def _tensorflow() -> Any:
    try:
        runtime.load_tensorflow()
        return importlib.import_module("tensorflow.compat.v1")
    except ImportError as error:
        raise UserError(f"TensorFlow does not load: {error}. Reinstall it with pip.") from None


def devices() -> Iterator[Finding]:
    tf = _tensorflow()
    from tf1train.cuda import diagnosis, versions, wheel
    from tf1train.ops import cuda_support

    built = wheel.installed()
    target = built or ("CUDA" if tf.test.is_built_with_cuda() else "CPUs only")
    yield Finding("TensorFlow", f"{tf.__version__}, built for {target}")
    if all(map(_version_of, ("tensorflow", "tensorflow-cpu"))):
        name = "tensorflow" if tf.test.is_built_with_cuda() else "tensorflow-cpu"
        fix = (
            f"{name} has overwritten the other's files. Run `{diagnosis.reinstall_command(name)}`."
        )
        yield Finding("TensorFlow", "both tensorflow and tensorflow-cpu are installed", fix)
    yield Finding("CPU", f"{usable_cores()} cores, {platform.machine()}")
    driver = cuda_support.driver_version()
    if driver[0]:
        yield Finding("NVIDIA driver", f"supports CUDA {versions.dotted(driver)}")
    gpus = tf.config.list_physical_devices("GPU")
    for number, gpu in enumerate(gpus):
        text = tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
        obstacle = None
        for capability in wheel.capabilities_of([gpu]):
            text += f", compute capability {versions.dotted(capability)}"
            if built and (obstacle := wheel.obstacle(built, driver, capability)):
                text += ", on which TensorFlow's kernels cannot start"
            elif built and not built.has_code_for(capability):
                text += ", for which the driver compiles kernels at their first use"
        yield Finding(f"GPU {number}", text, obstacle or "", bool(obstacle))
    if not gpus:
        state = "hidden by the environment" if diagnosis.are_hidden() else "none visible"
        text = f"{state}, so towers run on logical CPU devices"
        yield Finding("GPU", text, diagnosis.why_no_gpu() or "")


def _sampler(tf: Any) -> Iterator[Finding]:
    from tf1train.native import library
    from tf1train.ops import sampler

    try:
        _, build = library.load()
    except library.UnavailableError as error:
        yield Finding("Sampler", "the slower reference, in ordinary ops", str(error))
        yield _try_sampler(tf, "CPU", "reference")
        return
    yield Finding("Sampler", f"native, built for TensorFlow {build.tensorflow} by {build.compiler}")
    targets = " ".join(f"sm_{architecture}" for architecture in build.architectures)
    kernels = f"CUDA {build.cuda} for {targets}" if build.cuda else "not built"
    obstacle = sampler.why_not_native()
    unused = ", so GPUs use the slower reference" if obstacle else ""
    yield Finding("CUDA kernels", kernels + unused, obstacle or "")
    yield _try_sampler(tf, "CPU", "native")
    if tf.config.get_visible_devices("GPU"):
        yield _try_sampler(tf, "GPU", "reference" if obstacle else "native")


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
        return Finding(topic, f"failed: {runtime.cause_of(error)}", fix, True)
    weights = [0.25, 0.75, 0.75, 0.25]
    wanted: list[Any] = [_ZOOMED_RAMP, np.outer(weights, weights), [0, 0, 8, 0, 0, 32]]
    if all(np.allclose(a.ravel(), np.ravel(b)) for a, b in zip(found, wanted, strict=True)):
        return Finding(topic, "values and gradients are right")
    return Finding(topic, "gave wrong values or gradients", fix, True)


def _array_kernels() -> Finding:
    from tf1train.native import library
    from tf1train.ops import arrays

    try:
        best, *others = arrays.cpu_module().instruction_sets()
    except RuntimeError:
        fix = library.REBUILD if native.LIBRARY.exists() else ""
        return Finding("CPU kernels", "not built, so ops.warp_affine is unavailable", fix)
    if arrays.warp_affine(_RAMP, _ZOOM, (2, 2)).ravel().tolist() != _ZOOMED_RAMP:
        return Finding("CPU kernels", f"{best} gave wrong values", library.REBUILD, True)
    return Finding("CPU kernels", best + (f" (also {', '.join(others)})" if others else ""))


def _convolutions(tf: Any) -> Finding:
    """Counts each pixel's neighbours, in a session that is set up as the commands' are."""
    from tf1train.native import kernels

    config = kernels.use_native_kernels(tf.ConfigProto(device_count={"GPU": 0}))
    trace, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        images = tf.placeholder(tf.float32, [1, 2, 3, 1])
        counts = tf.nn.conv2d(images, tf.ones([3, 3, 1, 1]), 1, "SAME") + 1 - images
        found = session.run(counts, {images: np.ones(images.shape)}, options, trace)
    ran = any(node.op == "Tf1trainConv" for part in trace.partition_graphs for node in part.node)
    state = kernels.describe()
    if found.ravel().tolist() != [4, 6, 4] * 2 or ran != state.startswith("on"):
        fix = "Rebuild as BUILD.md describes, or pass --stock_kernels meanwhile."
        return Finding("Convolutions", "the native kernels do not work", fix, True)
    return Finding("Convolutions", f"native kernels are {state}")


def _old_programs() -> Finding:
    if absent := extra.missing():
        # Only `tf1train run` needs it, so --strict does not count it.
        text = f"no {', '.join(absent)}. For `tf1train run`: {extra.install_command()}"
    else:
        text = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in extra.PACKAGES)
    return Finding("Extra [tf1]", text)


def _extras() -> Finding:
    states = [
        f"{package} {version}" if (version := _version_of(package)) else f"no {package} (for {use})"
        for package, use in _EXTRAS.items()
    ]
    return Finding("Extras", ", ".join(states))


def _version_of(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
