"""The named curves that are not peaks, each one formula."""

from collections.abc import Mapping
from dataclasses import dataclass, field

GAS_CONSTANT, BOLTZMANN_EV = 8.31446261815324, 8.617333262145179e-5  # J/(mol K) and eV/K; exact in the SI.
RISE_PER_FWHM = 1.0884496828  # From 10 % to 90 % of a Gaussian's integral.


@dataclass(frozen=True)
class Named:
    description: str
    formula: str
    derived: Mapping[str, str] = field(default_factory=dict)
    plural: str | None = None  # Where several may be added up.
    order: str | None = None  # The parameter by which several are numbered.
    # A base, and the exponent that keeps it positive unless it is held at a whole number.
    powered: tuple[str, str] | None = None
    # Beyond these limits the shape is the same.
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)


NAMED = {
    "constant": Named("a level", "offset"),
    "line": Named("a straight line", "slope*x + intercept"),
    "exponential": Named(
        "decay, or growth where tau is negative",
        "amplitude*exp(-x/tau)",
        {"half_life": "tau*log(2)", "decay_rate": "1/tau"},
        plural="exponentials",
        order="tau",
    ),
    "power_law": Named("a power of x", "amplitude*x^exponent"),
    "logarithm": Named(
        "a straight line in the logarithm of x",
        "slope*log(x) + intercept",
        {"per_decade": "slope*log(10)", "per_doubling": "slope*log(2)"},
    ),
    "arrhenius": Named(
        "a rate or a vapour pressure against kelvin; the energy is in J/mol",
        "prefactor*exp(-activation_temperature/x)",
        {
            "activation_energy": f"{GAS_CONSTANT}*activation_temperature",
            "activation_energy_ev": f"{BOLTZMANN_EV}*activation_temperature",
        },
    ),
    "logistic": Named(
        "an S-shaped step from 0 to top",
        "top/(1 + exp(-rate*(x - midpoint)))",
        {"steepest_slope": "top*rate/4"},
    ),
    "gompertz": Named(
        "S-shaped growth from 0 to top, which slows more gently than it starts",
        "top*exp(-exp(-rate*(x - inflection)))",
        {"steepest_slope": "top*rate/exp(1)", "lag": "inflection - 1/rate"},
    ),
    "dose_response": Named(
        "four-parameter logistic in the dose; top is the response at no dose",
        "bottom + (top - bottom)/(1 + (x/ec50)^hill)",
        {"log10_ec50": "log10(ec50)", "span": "top - bottom"},
        powered=("ec50", "hill"),
    ),
    # Written so that ec50 is still the dose halfway between top and bottom.
    "dose_response5": Named(
        "five-parameter logistic in the dose: dose_response with one bend sharper than the other",
        "bottom + (top - bottom)*exp(-asymmetry*log1p(expm1(log(2)/asymmetry)*(x/ec50)^hill))",
        {"log10_ec50": "log10(ec50)", "span": "top - bottom"},
        powered=("ec50", "hill"),
        limits={"asymmetry": (0.02, 50.0)},
    ),
    "michaelis_menten": Named("saturating rate", "vmax*x/(km + x)", {"efficiency": "vmax/km"}),
    # Bateman's difference of two decays. As a product, the two cannot change places. Scaled by the area
    # under the curve, it stays finite where their rates are equal, which is where tau_rise is infinite.
    "rise_and_fall": Named(
        "a rise from 0 at x = 0 and a decay, as after an oral dose; auc is the area under it",
        "-auc*expm1(-x/abs(tau_rise))*exp(-x/tau_fall)*(abs(tau_rise) + tau_fall)/tau_fall^2",
        {
            "peak_time": "tau_rise*log1p(tau_fall/tau_rise)",
            "peak_value": "auc/tau_fall*exp(-tau_rise/tau_fall*log1p(tau_fall/tau_rise))",
            "elimination_half_life": "tau_fall*log(2)",
            "absorption_rate": "1/tau_rise + 1/tau_fall",
            "elimination_rate": "1/tau_fall",
        },
    ),
    # The integral of a Gaussian whose FWHM is step_width, so that it can be tied to a peak's. The last
    # 1e-5 of each tail is cut off: a sharp step then has a minimum, where the solver would otherwise stall.
    "step": Named(
        "a change by step_height, sharp or smooth; alone, it is step + constant",
        "step_height*(1 + erf(clip(2*sqrt(log(2))*(x - step_center)/abs(step_width), -3, 3))/erf(3))/2",
        {
            "rise_10_90": f"{RISE_PER_FWHM}*step_width",
            "step_slope": "2*sqrt(log(2)/pi)*step_height/step_width",
        },
    ),
    "broken_line": Named(
        "two straight lines that meet at a corner",
        "break_level + slope_before*min(x - breakpoint, 0) + slope_after*max(x - breakpoint, 0)",
        {
            "slope_change": "slope_after - slope_before",
            "intercept_before": "break_level - slope_before*breakpoint",
            "intercept_after": "break_level - slope_after*breakpoint",
        },
    ),
    "sine": Named(
        "an oscillation",
        "amplitude*sin(2*pi*frequency*x + phase)",
        {"period": "1/frequency"},
        plural="sines",
        order="frequency",
    ),
    "damped_sine": Named(
        "an oscillation that dies away",
        "amplitude*exp(-x/tau)*sin(2*pi*frequency*x + phase)",
        {"period": "1/frequency", "quality": "pi*frequency*tau"},
    ),
}
