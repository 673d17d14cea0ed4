"""What detections keep of their flows."""

from support.models import detected
from support.toy_data import toy_table


def test_detections_keep_identity_columns_however_they_are_spelt(toy):
    table = toy_table().assign(**{"Src IP": "10.0.0.1", "DST-IP": "10.0.0.2"})
    detections = detected(table, toy / "model.joblib")
    assert {*detections.src_ip, *detections.dst_ip} == {"10.0.0.1", "10.0.0.2"}
