import numpy as np


def dgc_weights(gradients, compressed, counts, clip_norm=None, rate=0.1, momentum=0.9):
    """Deep Gradient Compression from zero weights, on `gradients[step, host, weight]`.

    The first `compressed` weights send `counts[step]` values a host, or all if that is None.
    """
    _, hosts, size = gradients.shape
    weights, velocity, residual = np.zeros(size), np.zeros((hosts, size)), np.zeros((hosts, size))
    for gradient, count in zip(gradients.astype(np.float64), counts, strict=True):
        if count is None:
            velocity = momentum * velocity + gradient.mean(0)
            weights -= rate * velocity[0]
            continue
        if clip_norm:
            norms = np.linalg.norm(gradient[:, :compressed], axis=1, keepdims=True)
            gradient[:, :compressed] *= np.minimum(1, clip_norm / np.sqrt(hosts) / norms)
        velocity = momentum * velocity + gradient
        weights[compressed:] -= rate * velocity[:, compressed:].mean(0)
        residual += velocity
        for host in range(hosts):
            top = np.argsort(-abs(residual[host, :compressed]))[:count]
            weights[top] -= rate * residual[host, top] / hosts
            residual[host, top] = velocity[host, top] = 0
    return weights
