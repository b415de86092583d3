"""The packages of the `[tf1]` extra.

tf-keras requires `tensorflow`, which pip would unpack over the files of tensorflow-cpu. So beside
that one the extra leaves tf-keras out, and its first use fetches it, alone, into the cache.
"""

import contextlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tf1train.errors import UserError
from tf1train.runtime import cache_root, pip_command

if TYPE_CHECKING:
    from tf1train.native.toolchain import TensorFlow

PACKAGES = (
    "tf_keras",
    "tf_slim",
    "tensorflow_estimator",
    "fissix",
    "tensorboard",
    "keras_applications",
    "keras_preprocessing",
)


def missing() -> list[str]:
    if importlib.util.find_spec("tf_keras") is None and (fetched := _fetched_keras()).is_dir():
        sys.path.append(str(fetched))
    return [name for name in PACKAGES if importlib.util.find_spec(name) is None]


def install_command() -> str:
    wanted = ["tf-slim==1.1.0", "tensorflow-estimator==2.15.0", "fissix"]
    wanted += ["keras-applications==1.0.8", "keras-preprocessing==1.1.2", "tensorboard"]
    if _is_cpu_only():
        return f"{pip_command(*wanted)} && {pip_command('--no-deps', _keras_requirement())}"
    return pip_command(_keras_requirement(), *wanted)


def require() -> None:
    if missing() == ["tf_keras"] and _is_cpu_only():
        _fetch_keras()
    if absent := missing():
        raise UserError(
            f"TensorFlow 1 programs need the extra tf1train[tf1]; there is no {', '.join(absent)}. "
            f"Install it with:\n{install_command()}"
        )


def lacking(package: str, needed_by: str) -> UserError:
    """For a package of the extra that programs themselves can do without."""
    return UserError(f"{needed_by} needs {package}. Install it with: {pip_command(package)}")


def _tensorflow() -> "TensorFlow":
    # Imported late, since every process of a program passes through this module.
    from tf1train.native import toolchain

    return toolchain.require_tensorflow()


def _is_cpu_only() -> bool:
    return _tensorflow().distribution == "tensorflow-cpu"


def _keras_requirement() -> str:
    # Any other tf-keras would bring its own TensorFlow, which the native op was not built for.
    return f"tf-keras=={_tensorflow().minor_version}.*"


def _fetched_keras() -> Path:
    return Path(cache_root(), "packages", f"tf-keras-{_tensorflow().minor_version}").absolute()


def _fetch_keras() -> None:
    import tempfile

    from tf1train.compat.project.installer.fetching import Fetcher, Unavailable

    target = _fetched_keras()
    said = f"pip is downloading {_keras_requirement()} into {target}, which is needed only once"
    print(f"tf1train: {said}.", file=sys.stderr, flush=True)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=target.parent) as scratch,
            contextlib.closing(Fetcher(Path(scratch), [])) as fetcher,
        ):
            [release] = fetcher.wheels([_keras_requirement()])
            os.rename(str(release.distribution.locate_file("")), target)
    except (OSError, Unavailable, UserError) as error:
        # Another process may have been quicker.
        if not target.is_dir():
            raise UserError(
                f"TensorFlow 1 programs need tf-keras, which could not be fetched: {error}\n"
                f"Install it with:\n{pip_command('--no-deps', _keras_requirement())}"
            ) from None
