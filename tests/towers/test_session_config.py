import tensorflow.compat.v1 as tf

from tf1train import Towers


def test_a_large_sum_keeps_its_order(graph):
    towers = Towers(3, device="cpu", stock_kernels=True)  # Ours would fuse the sum.
    terms = []
    for device in towers.devices:
        with tf.device(device):
            terms.append(tf.fill([30_000_000], tf.random_uniform([])))
    with tf.device("/cpu:0"):
        total = tf.reduce_sum(tf.add_n(terms))
    metadata = tf.RunMetadata()
    with tf.Session(config=towers.session_config()) as session:
        session.run(
            total, options=tf.RunOptions(output_partition_graphs=True), run_metadata=metadata
        )
    ops = {node.op for part in metadata.partition_graphs for node in part.node}
    assert "AddN" in ops
    assert "TemporaryVariable" not in ops
