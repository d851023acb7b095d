"""Peak shapes. Whatever the shape, `height` and `center` are the apex and `fwhm` is the full width."""

from gradfit.models.profile import Extra, Shape


def _pearson7(exponent: str, u: str) -> str:
    return f"exp(-{exponent}*log1p(4*expm1(log(2)/{exponent})*{u}^2))"


def _pearson7_integral(exponent: str) -> str:
    return f"sqrt(pi/(4*expm1(log(2)/{exponent})))*exp(gammaln({exponent} - 0.5) - gammaln({exponent}))"


def _gaussian_area(u: str) -> str:
    return f"sqrt(pi/log(16))/2*erf(sqrt(log(16))*{u})"


def _mixed_area(fraction: str, u: str) -> str:
    return f"({fraction}*arctan(2*{u})/2 + (1 - {fraction})*{_gaussian_area(u)})"


def _doniach_integral(u: str) -> str:
    alpha = f"max({_ALPHA}, 1e-7)"  # At 0 the formula is 0/0.
    return f"sin({alpha}*(pi/2 + arctan({u})))*(1 + {u}^2)^({alpha}/2)/{alpha}"


_EXPONENT = Extra("exponent", (2.0,), 0.51, 1e4, (1.0, 40.0))
_ASYMMETRY = Extra("asymmetry", (0.0,), -0.99, 0.99, (-0.9, 0.9))
_HALF_WIDTHS = {"hwhm_left": "unit*(1 - asymmetry)/2", "hwhm_right": "unit*(1 + asymmetry)/2"}
_SIDE_U = "(u/(1 + where(u < 0, -asymmetry, asymmetry)))"
_SIDE_FRACTION = "where(u < 0, fraction_left, fraction_right)"
_SIDE = "where(asymmetry < 0, -1, 1)"
_ALPHA = f"({_SIDE}*asymmetry)"
_DETUNING = "(asymmetry + 2*u*sqrt(1 + 2*asymmetry^2))"  # From the resonance, in half linewidths.

SHAPES = {
    "gaussian": Shape(
        "bell curve",
        "exp(-2.772588722239781*u^2)",  # 4 log 2
        "sqrt(pi/log(16))",
        reach=4.3,
        derived={"sigma": "unit/sqrt(log(256))"},
        antiderivative=_gaussian_area("u"),
    ),
    "lorentzian": Shape(
        "resonance line, with long tails", "1/(1 + 4*u^2)", "pi/2", antiderivative="arctan(2*u)/2"
    ),
    "pseudo_voigt": Shape(
        "sum of a Gaussian and a Lorentzian of one width",
        "fraction/(1 + 4*u^2) + (1 - fraction)*exp(-2.772588722239781*u^2)",
        "fraction*pi/2 + (1 - fraction)*sqrt(pi/log(16))",
        (Extra("fraction", (0.5,), 0.0, 1.0),),
        antiderivative=_mixed_area("fraction", "u"),
    ),
    "voigt": Shape(
        "convolution of a Gaussian and a Lorentzian",
        "faddeeva(u*sqrt(log(16)/(1 - fraction)), fraction/2*sqrt(log(16)/(1 - fraction)))",
        "sqrt(pi*(1 - fraction)/log(16))",
        (Extra("fraction", (0.5,), 0.0, 1 - 1e-6),),
        spread="fraction",
        derived={"fwhm_gaussian": "unit*sqrt(1 - fraction)", "fwhm_lorentzian": "unit*fraction"},
    ),
    "pearson7": Shape(
        "from Lorentzian (exponent 1) to Gaussian (large exponent)",
        _pearson7("exponent", "u"),
        _pearson7_integral("exponent"),
        (_EXPONENT,),
    ),
    "skew_normal": Shape(
        "Gaussian leaning to either side",
        "exp(-0.5*u^2)*erfc(-skew/sqrt(2)*u)",
        "sqrt(2*pi)",
        (Extra("skew", (1.5, -1.5), -100.0, 100.0, (-8.0, 8.0)),),
        spread="arcsinh(skew)",
        is_lopsided=True,
        signed=True,
        reach=8.6,
    ),
    "emg": Shape(
        "Gaussian with an exponential tail to the right (tail = tau/sigma)",
        # Two forms of one function: each overflows where the other is used.
        "where(u <= 1/tail, exp(-0.5*u^2)*erfcx(max(1/tail - u, u - 1/tail)/sqrt(2)),"
        " 2*exp((0.5/tail - u)/tail) - exp(-0.5*u^2)*erfcx(max(1/tail - u, u - 1/tail)/sqrt(2)))",
        "2*tail",
        (Extra("tail", (1.0,), 1e-3, 1e3, (0.02, 12.0)),),
        spread="log(0.3 + tail)",
        is_lopsided=True,
        derived={"sigma": "unit", "tau": "unit*tail"},
    ),
    "split_pseudo_voigt": Shape(
        "pseudo-Voigt whose two sides have their own width and fraction",
        f"{_SIDE_FRACTION}/(1 + 4*{_SIDE_U}^2) + (1 - {_SIDE_FRACTION})*exp(-2.772588722239781*{_SIDE_U}^2)",
        "sqrt(pi/log(16)) + (pi/2 - sqrt(pi/log(16)))"
        "*(fraction_left*(1 - asymmetry) + fraction_right*(1 + asymmetry))/2",
        (
            _ASYMMETRY,
            Extra("fraction_left", (0.3,), 0.0, 1.0),
            Extra("fraction_right", (0.3,), 0.0, 1.0),
        ),
        is_lopsided=True,
        derived=_HALF_WIDTHS,
        antiderivative=f"(1 + where(u < 0, -asymmetry, asymmetry))*{_mixed_area(_SIDE_FRACTION, _SIDE_U)}",
    ),
    "split_pearson7": Shape(
        "Pearson VII whose two sides have their own width and exponent",
        f"where(u < 0, {_pearson7('exponent_left', _SIDE_U)}, {_pearson7('exponent_right', _SIDE_U)})",
        f"(1 - asymmetry)/2*{_pearson7_integral('exponent_left')}"
        f" + (1 + asymmetry)/2*{_pearson7_integral('exponent_right')}",
        (_ASYMMETRY, _EXPONENT._replace(name="exponent_left"), _EXPONENT._replace(name="exponent_right")),
        is_lopsided=True,
        derived=_HALF_WIDTHS,
    ),
    "super_gaussian": Shape(
        "from Gaussian (order 1) to a flat top (large order)",
        "exp(-log(2)*(4*u^2)^order)",
        "gamma(1 + 0.5/order)/log(2)^(0.5/order)",
        (Extra("order", (1.3,), 1.0, 50.0, (1.0, 10.0)),),
        reach=4.3,
        edge="20^(0.5/order)/2",
    ),
    "doniach": Shape(
        "Doniach-Sunjic line of a metal in XPS; positive asymmetry has its tail to the right",
        f"cos(pi/2*{_ALPHA} - (1 - {_ALPHA})*arctan({_SIDE}*u))*(1 + u^2)^(({_ALPHA} - 1)/2)",
        # The tail's integral is infinite, so the area is that within ten widths of the apex.
        f"{_doniach_integral('(abs(apex) + 10*width)')} - {_doniach_integral('(abs(apex) - 10*width)')}",
        (Extra("asymmetry", (0.1, -0.1), -0.5, 0.5),),
        spread="asymmetry",
        is_lopsided=True,
        signed=True,
        is_specialised=True,
        derived={"position": "center - unit*apex", "fwhm_lorentzian": "2*unit"},
        antiderivative=f"{_SIDE}*{_doniach_integral(f'({_SIDE}*u)')}",
    ),
    "fano": Shape(
        "resonance that interferes with a continuum, which the background holds (asymmetry = 1/q)",
        f"(1 - asymmetry^2 + 2*asymmetry*{_DETUNING})/(1 + {_DETUNING}^2)",
        "pi/2*(1 - asymmetry^2)/sqrt(1 + 2*asymmetry^2)",
        (Extra("asymmetry", (0.3, -0.3), -1.0, 1.0),),
        is_lopsided=True,
        is_specialised=True,
        antiderivative=f"((1 - asymmetry^2)*arctan({_DETUNING}) + asymmetry*log1p({_DETUNING}^2))"
        "/(2*sqrt(1 + 2*asymmetry^2))",
        derived={
            "q": "where(height < 0, -asymmetry, 1/asymmetry)",  # Below |q| = 1, the dip is the larger lobe.
            "position": "center - asymmetry*unit/(2*sqrt(1 + 2*asymmetry^2))",
            "linewidth": "unit/sqrt(1 + 2*asymmetry^2)",
        },
    ),
    "gaussian_derivative": Shape(
        "slope of a Gaussian, as in EPR; height is that of the left lobe, and area the double integral",
        "-sqrt(log(256)*exp(1))*u*exp(-2.772588722239781*u^2)",
        "unit*sqrt(pi*exp(1)/2)/log(16)",
        is_specialised=True,
        is_derivative=True,
        reach=4.5,
        edge="2.3",
        derived={"peak_to_peak": "unit/sqrt(log(4))"},
    ),
    "lorentzian_derivative": Shape(
        "slope of a Lorentzian; height and area are as for gaussian_derivative",
        "-32/sqrt(27)*u/(1 + 4*u^2)^2",
        "unit*2*pi/sqrt(27)",
        is_specialised=True,
        is_derivative=True,
        derived={"peak_to_peak": "unit/sqrt(3)"},
    ),
}
