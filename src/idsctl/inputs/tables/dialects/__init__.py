"""The known table layouts. A new one is a file here and an entry in `DIALECTS`."""

from idsctl.inputs.tables.dialects.nsl_kdd import NSL_KDD
from idsctl.inputs.tables.dialects.unsw_nb15 import UNSW_NB15

DIALECTS = (NSL_KDD, UNSW_NB15)
