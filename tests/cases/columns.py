"""Blocks of columns: a Gaussian with latent values beside discrete families."""

import numpy as np

import dpfast
from cases import gaussian
from cases.counts import draw_codes, poisson_marginal, urn_marginal
from cases.kinds import Enumerable, Generative
from dpfast.priors import Gamma

_PRIOR = {"mean": np.array([0.5, -0.5]), "kappa": 0.4, "dof": 3.5, "scale": np.array([[1.0, 0.6], [0.6, 0.8]])}
_WIDTHS = np.array([2.0, 0])
_LATENT = np.array([[0, 0], [0, np.nan], [2, 0.3], [np.nan, 1], [-2, -1]])
_KINDS = np.array([0, 1, 1, None, 2], object)
_EXACT = np.array([[0.1, 0, 3, 0], [-0.4, 0.2, 1, 0], [1.5, 0.3, 0, 1], [2, 1, 5, 1], [-2, -1, 2, 0], [1, 1, 0, 1]])
_POISSON = dpfast.Poisson(shape=2, rate=1)

ENUMERABLE = [
    Enumerable(
        "columns-latent",
        np.column_stack([_LATENT[:, 0], _KINDS, _LATENT[:, 1]]),
        dpfast.Columns(
            {1: dpfast.Categorical(concentration=0.5), (0, 2): dpfast.Gaussian(**_PRIOR, resolution=_WIDTHS)}
        ),
        lambda rows: (
            gaussian.integrated(lambda x: gaussian.log_marginal(x, **_PRIOR), _LATENT[rows], _WIDTHS)
            + urn_marginal(_KINDS[rows], 3, 0.5)
        ),
        latent=True,
    ),
    Enumerable(
        "columns-nested",
        _EXACT,
        dpfast.Columns(
            {
                (2, 0, 1): dpfast.Columns({(0, 1): dpfast.Gaussian(**_PRIOR), 2: _POISSON}),
                -1: dpfast.Categorical(concentration=0.5),
            }
        ),
        lambda rows: (
            gaussian.log_marginal(_EXACT[rows, :2], **_PRIOR)
            + poisson_marginal(_EXACT[rows, 2], 2, 1)
            + urn_marginal(_EXACT[rows, 3], 2, 0.5)
        ),
    ),
]


def simulate(drawn, labels, rng):
    return np.column_stack([draw_codes(drawn["probabilities"][labels], rng), gaussian.simulate(drawn, labels, rng)])


def round_and_hide(x):
    seen = np.round(x)
    seen[0, 1] = seen[1, [0, 2]] = np.nan
    return seen


GENERATIVE = [
    Generative(
        "columns-latent",
        round_and_hide(np.column_stack([[0, 1, 2, 1, 0], _EXACT[:5, :2]])),
        dpfast.Columns(
            {
                0: dpfast.Categorical(concentration=Gamma(2, 3)),
                (1, 2): dpfast.Gaussian(mean=0, kappa=Gamma(4, 2), dof=5, scale=Gamma(6, 3), resolution=1),
            }
        ),
        simulate,
        {"concentration": 2 / 3, "kappa": 2, "scale": 2 * np.eye(2)},
        observe=round_and_hide,
    )
]
