from profctl.remarks import Remarks
from profctl.settings.catalogue import catalogue_build
from profctl.settings.layers import flag_layer
from profctl.settings.platforms import Platform
from profctl.settings.resolve import resolve
from profctl.workflows.startup import measure


def test_the_settings_for_firefoxs_own_io_markers_are_valid_on_nightly():
    nightly = catalogue_build(Platform("linux", "x86_64"), "158.0a1")
    settings = resolve(flag_layer(measure._WITH_MARKER_IO), nightly, Remarks()).settings
    assert {"fileioall", "mainthreadio", "nostacksampling"} <= settings.features
