"""Elementary and special functions without branches, good to a few units in the last place."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gradfit.engine.lanes import Lanes

ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in a number's low bits.
BITS_OF_ONE, BITS_OF_ROOT_HALF = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
LOG_2 = math.log(2)
PI = (3.141592653589793, 1.2246467991473532e-16, -2.9947698097183397e-33)
FADDEEVA_TERMS = 38


def _economised(taylor: Iterable[float], low: float, high: float, terms: int) -> list[float]:
    """A shorter polynomial that is as good on [low, high], by dropping Chebyshev terms."""
    series = Polynomial(list(taylor)).convert(kind=Chebyshev, domain=[low, high])
    return list(series.truncate(terms).convert(kind=Polynomial).coef)


def _horner(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    value = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """The even and the odd terms are two chains, which the processor works on side by side."""
    square = x * x
    return _horner(square, coefficients[1::2]) * x + _horner(square, coefficients[::2])


def clamp(x: Lanes, low: float, high: float) -> Lanes:
    """NaN passes through."""
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """exp(x) = power * (1 + rest). At the ends of the clamp the power is 0 and infinity."""
    x = clamp(x, -709.1, 710.0)
    rounded = x * (1 / LOG_2) + (ROUNDER + 1023)
    n = rounded - (ROUNDER + 1023)
    r = n.call("fma", -LOG_2, x)  # The rounding of LOG_2 does less harm than that of x itself.
    tail = _economised((1 / math.factorial(k) for k in range(2, 20)), -0.347, 0.347, 10)
    return rounded.bits("shl", 52), (r * r) * _polynomial(r, tail) + r


def exp(x: Lanes) -> Lanes:
    power, rest = _exp_parts(x)
    return power * (rest + 1)


def expm1(x: Lanes) -> Lanes:
    power, rest = _exp_parts(x)
    return (power < math.inf).choose(power * rest + (power - 1), power + rest)


def tanh(x: Lanes) -> Lanes:
    grown = expm1(2 * clamp(x, -20, 20))
    return grown / (grown + 2)


def log(x: Lanes) -> Lanes:
    tiny = x < 2.0**-1022
    scaled = tiny.choose(x * 2.0**54, x)
    # The exponent is chosen so that the mantissa lies between √½ and √2.
    biased = scaled.bits("add", BITS_OF_ONE - BITS_OF_ROOT_HALF).bits("lshr", 52)
    mantissa = scaled.bits("sub", biased.bits("sub", 1023).bits("shl", 52))
    n = biased.bits("or_", x.like(2.0**52)) - tiny.choose(2.0**52 + 1023 + 54, 2.0**52 + 1023)
    s = (mantissa - 1) / (mantissa + 1)
    tail = _polynomial(s * s, _economised((2 / k for k in range(3, 40, 2)), 0, 0.0295, 7))
    value = n * LOG_2 + (2 * s + s * (s * s) * tail)
    return (x > 0).choose((x < math.inf).choose(value, x), x.differs(0).choose(math.nan, -math.inf))


def log1p(x: Lanes) -> Lanes:
    """The rounding of 1 + x is put back to first order."""
    total = 1 + x
    return log(total) + (abs(x) < 0.9).choose((x - (total - 1)) / total, 0)


def power(base: Lanes, exponent: Lanes, log_size: Lanes) -> Lanes:
    """`log_size` is log|base|, which the derivative needs too."""
    size = exp(exponent.differs(0).choose(exponent * log_size, 0))
    half = 0.5 * exponent
    signed = half.differs(half.call("floor")).choose(-size, size)
    return (base < 0).choose(exponent.differs(exponent.call("floor")).choose(math.nan, signed), size)


def _sine(x: Lanes, half_turns: float) -> Lanes:
    """sin(x + π·half_turns)."""
    rounded = (x * (1 / PI[0]) + half_turns) + ROUNDER
    n = (rounded - ROUNDER) - half_turns
    for part in PI:
        x = n.call("fma", -part, x)
    x = clamp(x, -1.6, 1.6)  # Beyond 2^51 the reduction means nothing, but the value stays a sine's.
    taylor = ((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 16))
    value = x + x * (x * x) * _polynomial(x * x, _economised(taylor, 0, 2.47, 8))
    return value.bits("xor", rounded.bits("shl", 63))


def sin(x: Lanes) -> Lanes:
    return _sine(x, 0.0)


def cos(x: Lanes) -> Lanes:
    return _sine(x, 0.5)


def arctan(x: Lanes) -> Lanes:
    size = abs(x)
    small, large = size < math.sqrt(2) - 1, size > math.sqrt(2) + 1
    t = small.choose(size, large.choose(-1, size - 1)) / small.choose(1, large.choose(size, size + 1))
    tail = _polynomial(t * t, _economised(((-1) ** k / (2 * k + 1) for k in range(1, 30)), 0, 0.1716, 11))
    angle = small.choose(0, large.choose(math.pi / 2, math.pi / 4)) + (t + t * (t * t) * tail)
    return angle.call("copysign", x)


def _weideman() -> tuple[float, list[float]]:
    """The rational series for the Faddeeva function (Weideman, SIAM J. Numer. Anal. 31, 1994)."""
    length, samples = math.sqrt(FADDEEVA_TERMS / math.sqrt(2)), 2 * FADDEEVA_TERMS
    angles = np.arange(1 - samples, samples) * np.pi / samples
    t = length * np.tan(angles / 2)
    values = np.exp(-(t**2)) * (length**2 + t**2)
    return length, [math.fsum(values * np.cos(k * angles)) / samples for k in range(1, FADDEEVA_TERMS + 1)]


def faddeeva(x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """The real and imaginary parts of w(x + iy), for y ≥ 0."""
    length, coefficients = _weideman()
    shifted = (y < 0).choose(math.nan, y + length)
    inverse = 1 / (shifted * shifted + x * x)
    q_real, q_imag = shifted * inverse, x * inverse  # q = 1/(length - iz)
    z_real, z_imag = 2 * length * q_real - 1, 2 * length * q_imag
    # Real coefficients at a complex point take two products a term (Knuth, vol. 2, 4.6.4).
    twice, squared = 2 * z_real, z_real * z_real + z_imag * z_imag
    first, second = x.like(coefficients[-1]), x.like(coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        first, second = twice * first + second, coefficient - squared * first
    p_real, p_imag = z_real * first + second, z_imag * first
    real = p_real * q_real - p_imag * q_imag + 1 / math.sqrt(math.pi)
    imag = p_real * q_imag + p_imag * q_real
    return real * q_real - imag * q_imag, real * q_imag + imag * q_real


def erfcx_of_size(x: Lanes) -> Lanes:
    """erfcx(|x|), which is w(i|x|)."""
    length, coefficients = _weideman()
    q = 1 / (length + abs(x))
    return (_polynomial(2 * length * q - 1, coefficients) * q + 1 / math.sqrt(math.pi)) * q


def erf(x: Lanes, tail: Lanes) -> Lanes:
    """`tail` is erfc(|x|), which loses its digits to 1 - tail near zero."""
    taylor = (2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(20))
    near = x * _polynomial(x * x, _economised(taylor, 0, 0.25, 9))
    return (abs(x) < 0.5).choose(near, (1 - tail).call("copysign", x))
