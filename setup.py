"""Builds the native code during `pip install`. BUILD.md describes the settings."""

import os
import pathlib
import sys
import types

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Build front ends keep the source folder off the path.
ROOT = pathlib.Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))
# The build imports the package's toolchain, before the package's own dependencies are installed.
sys.modules["tf1train"] = types.ModuleType("tf1train")
sys.modules["tf1train"].__path__ = [str(ROOT / "tf1train")]
import native_build  # noqa: E402

MODULE = "tf1train.ops._sampler_cpu"
OPERATORS = "tf1train.compat.loading._operators"
LIBRARY = "tf1train.native.libtf1train_ops"


class BuildNative(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # TensorFlow loads the op library, so it takes no Python ABI tag.
        if fullname.rpartition(".")[2] == LIBRARY.rpartition(".")[2]:
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)  # type: ignore[no-untyped-call]

    def build_extensions(self) -> None:
        native_build.build(
            module=pathlib.Path(self.get_ext_fullpath(MODULE)),
            operators=pathlib.Path(self.get_ext_fullpath(OPERATORS)),
            library=pathlib.Path(self.get_ext_fullpath(LIBRARY)),
        )

    def copy_extensions_to_source(self) -> None:
        for built, in_source in self.get_output_mapping().items():
            native_build.install(pathlib.Path(built), pathlib.Path(in_source))


EXTRAS = {
    "tf1": [
        "keras-applications==1.0.8",
        "keras-preprocessing==1.1.2",
        "tf-slim==1.1.0",
        "fissix",
        "tensorflow-estimator==2.15.0",
        "ipykernel",
        "tensorboard",
        # What setuptools and the standard library have dropped. setuptools carries distutils.
        "pkg-resources-backport==1.0.1",
        "setuptools; python_version >= '3.12'",
        "pyasynchat; python_version >= '3.12'",
        "pyasyncore; python_version >= '3.12'",
        "zombie-imp; python_version >= '3.12'",
        "audioop-lts; python_version >= '3.13'",
        "legacy-cgi; python_version >= '3.13'",
        "standard-aifc; python_version >= '3.13'",
        "standard-chunk; python_version >= '3.13'",
        "standard-imghdr; python_version >= '3.13'",
        "standard-pipes; python_version >= '3.13'",
        "standard-sndhdr; python_version >= '3.13'",
        "standard-sunau; python_version >= '3.13'",
        "standard-telnetlib; python_version >= '3.13'",
        "standard-uu; python_version >= '3.13'",
        "standard-xdrlib; python_version >= '3.13'",
    ],
    "pretrained": ["huggingface_hub", "safetensors"],
    "export": ["ai-edge-litert", "onnxruntime", "tf2onnx>=1.17"],
    "mat": ["scipy"],
    "tensorboard": ["tensorboard"],
    "dev": [
        "pytest",
        "pytest-xdist>=3.8",
        "hypothesis",
        "ruff",
        "mypy",
        "import-linter",
        "build",
        "types-tqdm",
        "types-setuptools",
        "imageio",
        "matplotlib",
        "networkx",
        "opencv-python-headless",
        "pandas",
        "pyyaml",
        "scikit-image",
        "scikit-learn",
    ],
    "all": ["tf1train[tf1,pretrained,export,mat,tensorboard,dev]"],
}

native = native_build.is_possible()
distribution = native_build.tensorflow_distribution()
releases = native_build.tensorflow_releases(pinned=native)
# Both of these would put `tensorflow` beside tensorflow-cpu, whose files have the same names.
# There, tf1train/compat/extra.py gets tf-keras without its requirement.
if distribution != "tensorflow-cpu":
    EXTRAS["tf1"].append(f"tf-keras{native_build.SUPPORTED_TENSORFLOW}")
    EXTRAS["cuda"] = [f"{distribution}[and-cuda]{releases}"]
compiled = (MODULE, OPERATORS, LIBRARY) if native else ()
setup(
    ext_modules=[Extension(name, sources=[]) for name in compiled],
    cmdclass={"build_ext": BuildNative},
    extras_require=EXTRAS,
    install_requires=[
        distribution + releases,
        "absl-py",
        "beautifulsoup4>=4.13",
        "google-crc32c",
        "grpcio",
        "jinja2",
        "lazy-loader>=0.4",
        # TensorFlow 2.22 allows more, but its sessions crash on 1.26, and its import fails on 2.6.
        "numpy>=2,<2.6",
        "packaging>=26.1",
        "pillow",
        "platformdirs",
        "protobuf",
        "psutil",
        "pybind11",
        "six",
        "tqdm",
    ],
)
