from profctl.model.catalogue import catalogue_build
from profctl.model.layers import flag_layer
from profctl.model.platforms import Platform
from profctl.model.resolve import resolve
from profctl.remarks import Remarks
from profctl.startup import measure


def test_the_settings_for_firefoxs_own_io_markers_are_valid_on_nightly():
    nightly = catalogue_build(Platform("linux", "x86_64"), "158.0a1")
    settings = resolve(flag_layer(measure._WITH_MARKER_IO), nightly, Remarks()).settings
    assert {"fileioall", "mainthreadio", "nostacksampling"} <= settings.features
