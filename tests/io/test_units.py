import pytest

from floodbook.io import units
from floodbook.io.units import heading_unit
from floodbook.messages import FloodbookError


@pytest.mark.parametrize(
    ("quantity", "spellings", "value", "expected"),
    [
        (units.HEIGHT, "m|Meters|metre|m a.s.l.|masl|mAOD|metres above sea level|[m]|m NAVD88", 3, 3),
        (units.HEIGHT, "dm|decimetres|0.1 m|tenths of a metre|10 cm", 25, 2.5),
        (units.HEIGHT, "mm|millimeters", 2500, 2.5),
        (units.HEIGHT, "ft|feet|US survey foot|Foot_US|ftUS|us-ft", 1000, 304.8),
        (units.STORM, "m|m of water equivalent", 0.1, 100),
        (units.STORM, "kg m-2|kg/m²|kg m**-2|kg.m-2|kg/(m^2)", 7, 7),
        (units.STORM, "in|inches|in.", 2, 50.8),
        (units.DAILY_RAIN, "0.1 mm|0.1mm|tenths of mm|1/10 mm|mm/10|1e-1 mm", 96, 9.6),
        (units.DAILY_RAIN, "mm/day|mm d-1|mm per day|mm/24h", 5, 5),
        (units.SNOW_DEPTH, "mm", 600, 60),
        (units.TEMPERATURE, "°F|deg F|degrees_Fahrenheit|℉", 50, 10),
        (units.TEMPERATURE, "K|kelvin", 283.15, 10),
        (units.TEMPERATURE, "0.1 °C|tenths of degrees C|0.1 ºC", 100, 10),
        (units.DISCHARGE, "m3/s|m³/s|m3 s-1|m^3/s|cumecs|cms", 4, 4),
        (units.DISCHARGE, "cfs|ft3/s|cubic feet per second", 1000, 28.316847),
        (units.DISCHARGE, "ML/d", 864, 10),
        (units.DISCHARGE, "l/s", 500, 0.5),
        (units.TIME, "min|minutes", 90, 1.5),
        (units.UPSLOPE_AREA, "m2|m²|square metres", 2e6, 2),
        (units.UPSLOPE_AREA, "ha", 50, 0.5),
        (units.NDVI, "0.0001|1e-4", 8000, 0.8),
    ],
)
def test_conversions(quantity, spellings, value, expected):
    for spelling in spellings.split("|"):
        scale, offset, _ = quantity.need_conversion(spelling, "The file", "units: UNIT")
        assert value * scale + offset == pytest.approx(expected), spelling


@pytest.mark.parametrize("unit", ["fathoms", "mi", "metric tons", "°C", "m/s", "mm/h", "kg m-2 s-1", "2 m"])
def test_unknown_and_unfitting_units_are_refused(unit):
    for quantity in units.HEIGHT, units.STORM, units.DAILY_RAIN:
        with pytest.raises(FloodbookError, match=f"cannot convert.*`units: {quantity.example}`"):
            quantity.need_conversion(unit, "The file", "units: UNIT")


@pytest.mark.parametrize(
    ("heading", "quantity", "unit"),
    [
        ("Total Precip (mm)", units.DAILY_RAIN, "mm"),
        ("precip_in", units.DAILY_RAIN, "in"),
        ("Rain in mm", units.DAILY_RAIN, "mm"),
        ("Rain [gauge 2] (0.1 mm)", units.DAILY_RAIN, "0.1 mm"),
        ("temp_min", units.DAILY_TEMPERATURE, ""),
        ("tmin_f", units.DAILY_TEMPERATURE, "f"),
        ("flow_in", units.DISCHARGE, ""),
        ("Discharge, cubic feet per second", units.DISCHARGE, "cubic feet per second"),
        ("minutes", units.TIME, "minutes"),
    ],
)
def test_units_in_headings(heading, quantity, unit):
    assert heading_unit(heading, quantity) == unit
