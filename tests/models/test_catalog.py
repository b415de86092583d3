import pathlib
import subprocess
import sys

import pytest

import tf1train
from tf1train.errors import UserError
from tf1train.models.catalog import check_options, resolve_stem


@pytest.mark.parametrize(
    ("name", "stem", "size", "pretrained", "expected"),
    [
        ("resnet18", "auto", 64, False, "3x3_stride2"),
        ("resnet18", "auto", 65, False, "7x7"),
        ("resnet18", "auto", 28, True, "7x7"),
        ("se_resnext50", "3x3", 224, False, "3x3"),
        ("srnet", "auto", 28, False, "auto"),
    ],
)
def test_resolve_stem(name, stem, size, pretrained, expected):
    assert resolve_stem(name, stem, size, pretrained) == expected
    check_options(name, stem=expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("vgg", {}, "The models are resnet18, "),
        ("resnet18", {"stem": "5x5"}, "stem must be one of"),
        ("resnet18", {"data_format": "nchw"}, "data_format must be one of"),
        ("resnet18", {"weight_decay": float("nan")}, "zero or more"),
        ("resnet18", {"stride_on_1x1": True}, "no bottleneck"),
        ("srnet", {"stem": "7x7"}, "fixed stem"),
    ],
)
def test_options_that_do_not_apply_are_refused(name, options, message):
    with pytest.raises(UserError, match=message):
        check_options(name, **options)


def test_the_catalog_and_the_weight_reader_do_not_load_tensorflow():
    program = "import sys, tf1train.models.pretrained; sys.exit('tensorflow' in sys.modules)"
    root = pathlib.Path(tf1train.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", program], cwd=root).returncode == 0
