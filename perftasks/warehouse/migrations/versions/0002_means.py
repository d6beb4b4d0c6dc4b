"""For the closer look at noisy series: the mean of a point's processes, and a proof's margin."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("pt_points", sa.Column("mean", sa.Double(), nullable=True))
    op.add_column("pt_evidence", sa.Column("margin", sa.Double(), nullable=True))
    # Rows that wait between `validate` and `load` lack the mean. `load` then validates them again.
    op.execute("UPDATE pt_attempts SET validated = NULL WHERE validated IS NOT NULL")
