"""What can be tried in place of an estimator or its intervals, where those fall short."""

from simstudy.methods import coefficient_kinds, kinds, mixed_kinds
from simstudy.numerics.bootstrap import BOOTSTRAPS

CORRECTIONS = ("cox_snell", "firth", "median_firth")
_KINDS = kinds.KINDS.keys() | coefficient_kinds.KINDS.keys() | mixed_kinds.KINDS.keys()
REMEDIES = (*sorted(_KINDS - {"wald"}), *BOOTSTRAPS, *CORRECTIONS)
