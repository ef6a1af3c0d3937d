"""The log's tables as they are now. A change to them needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

records = sa.Table(
    "whyserve_decisions",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("record_id", sa.Text, nullable=False, unique=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("model_id", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("subject", sa.Text),
    sa.Column("subject_is_number", sa.Boolean, nullable=False),
    sa.Column("decision", sa.Text),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("row_tag", sa.LargeBinary, nullable=False),
    sa.Column("job_id", sa.Text),
    sa.Column("instance", sa.Integer, nullable=False),
    sa.Column("result", sa.Text, nullable=False),
    sa.Index("whyserve_decisions_by_time", "created_at"),
    sa.Index("whyserve_decisions_by_subject", "subject", "created_at"),
    sa.Index("whyserve_decisions_by_version", "model_id", "version", "created_at"),
)

# One random text, by which a worker knows that it writes to the log of the job's server.
identity = sa.Table("whyserve_log", metadata, sa.Column("id", sa.Text, primary_key=True))
