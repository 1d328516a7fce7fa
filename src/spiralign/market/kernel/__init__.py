"""The compiled part of a step: who chooses which model (Eq. 10 and 11), tallied into audiences.

Axes are R replications, S scenarios, G groups, M models, D dimensions and N users. A replication's
users are ordered by group, and in one dimension then by position. A user's random number depends only on
the replication's key, the step and the user, so S scenarios share it and threads cannot change it.

`choosing` takes one block of users at a time, and sends each scenario to `four_models` or to `logit`.
"""

from spiralign.market.kernel.choosing import choose, scratch_for
from spiralign.market.kernel.random_numbers import deal
from spiralign.market.kernel.users import BLOCK

__all__ = ["BLOCK", "choose", "deal", "scratch_for"]
