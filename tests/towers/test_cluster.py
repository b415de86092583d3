import json

import host_programs
import numpy as np
import pytest
from dgc_oracle import dgc_weights
from processes import loopback_hosts

from tf1train import Cluster
from tf1train.errors import UserError


def test_compression_across_hosts_and_a_restart_equals_numpy(spawn, tmp_path):
    hosts = loopback_hosts(2)
    processes = [spawn(host_programs.compress, hosts, i, tmp_path / str(i)) for i in (1, 0)]
    counts = [None, None, 20, 20, 10, 10, 4, 4, 4]
    expected = dgc_weights(host_programs.GRADIENTS, 40, counts, clip_norm=3)
    for process in processes:
        assert process.status() == 0, process.output
        weights = json.loads(process.output.partition("\nweights:")[2].splitlines()[0])
        np.testing.assert_allclose(weights, expected, atol=1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["0"]


@pytest.mark.parametrize(
    ("hosts", "index", "message"),
    [(["a", "b:1"], 0, "host:port"), (["a:1", "a:1"], 0, "twice"), (["a:1", "b:1"], 2, "0 to 1")],
)
def test_bad_addresses(hosts, index, message):
    with pytest.raises(UserError, match=message):
        Cluster(hosts, index)
