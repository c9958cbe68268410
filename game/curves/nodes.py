"""A leaf for each family of curves."""

from game.curves.training import curve_node
from game.fitted.formulas import exponential, gauss, polynomial, sigmoid, sine
from game.parameters import Integer

EXPONENTIAL = curve_node(
    exponential.EXPONENTIAL, "The curve d + c exp(e (a·x + b)).", ("Exp", "ExpModel", "ExponentialModel")
)
GAUSS = curve_node(
    gauss.GAUSS, "The bell b + (1 + c) exp(-|x - a|² / (1 + d)²).", ("Gaussian", "GaussianModel")
)
GAUSS_NORM = curve_node(
    gauss.GAUSS_NORM, "The bell exp(-|x - a|² / (1 + b)²).", ("GaussianNorm", "GaussianNormModel")
)
GAUSS_MULTI = curve_node(
    gauss.GAUSS_MULTI,
    "A bell with a width of its own for each input.",
    ("GaussianMulti", "GaussianMultiModel"),
    per_input=2,
)
LINEAR = curve_node(polynomial.LINEAR, "The plane a·x + b.", ("LinearModel",))
POLYNOMIAL = curve_node(
    polynomial.POLYNOMIAL,
    "A sum of each input's powers up to `degree`, with no cross terms.",
    ("PolynomialModel",),
    (Integer("degree", 2, 2, 4, limits=(1, 10)),),
)
SIGMOID_NORM = curve_node(
    sigmoid.SIGMOID_NORM, "The curve 1 / (1 + exp(a·x + b)).", ("SigmoidNormModel",), chance=0.5
)
SIGMOID = curve_node(sigmoid.SIGMOID, "The curve d + c / (1 + exp(-a·x - b)).", ("SigmoidModel",))
SIN = curve_node(
    sine.SIN, "A constant, and a wave c sin(a x + b) for each input.", ("Sine", "SineModel"), per_input=3
)
SIN_NORM = curve_node(sine.SIN_NORM, "The wave sin(a·x + b).", ("SineNorm", "SineNormModel"))
