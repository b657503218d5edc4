"""The weights of a backend's TOAs, at any EFAC and EQUAD, from those of a few of them."""

import numpy as np
from jaxtyping import Float

# Of the relative errors of the weights, added in quadrature. ln L changes by about as much.
TOLERANCE = 3e-3


def skeleton(
    errors: Float[np.ndarray, " toa"],
) -> tuple[Float[np.ndarray, " node"], Float[np.ndarray, "node toa"]]:
    """Some of the `errors`, and a matrix `Z` with `w(errors) = w(nodes) @ Z` for every `q`.

    Here `w(sigma) = 1 / (sigma^2 + q^2)`. Interpolating `1 / (x + y)` at nodes `x_k` and `y_k`
    leaves the relative error `prod (x - x_k) / (x + y_k) * prod (y - y_k) / (y + x_k)`, so each
    new pair of nodes goes where its factor is largest.
    """
    x = errors**2
    y = np.append(0.0, np.geomspace(1e-2 * x.min(), 1e6 * x.max(), 400))
    nodes, poles = np.array([np.sort(x)[len(x) // 2]]), y[-1:]
    in_x, in_y = np.ones_like(x), np.ones_like(y)
    while True:
        in_x *= (x - nodes[-1]) / (x + poles[-1])
        in_y *= (y - poles[-1]) / (y + nodes[-1])
        if np.linalg.norm(in_x) * np.abs(in_y).max() < TOLERANCE:
            break
        nodes = np.append(nodes, x[np.abs(in_x).argmax()])
        poles = np.append(poles, y[np.abs(in_y).argmax()])

    def lagrange(node: float) -> np.ndarray:
        others = nodes[nodes != node, None]
        zeros = ((x - others) / (node - others)).prod(axis=0)
        return zeros * ((node + poles[:, None]) / (x + poles[:, None])).prod(axis=0)

    return np.sqrt(nodes), np.array([lagrange(node) for node in nodes])
