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
    sa.Column("job_id", sa.Text),
    sa.Column("instance", sa.Integer, nullable=False),
    sa.Column("result", sa.Text, nullable=False),
    sa.Column("background_id", sa.Text),
    sa.Index("whyserve_decisions_by_time", "created_at"),
    sa.Index("whyserve_decisions_by_subject", "subject", "created_at"),
    sa.Index("whyserve_decisions_by_version", "model_id", "version", "created_at"),
    sa.Index("whyserve_decisions_by_model", "model_id", "created_at"),
    sa.Index("whyserve_decisions_by_decision", "decision", "created_at"),
    sa.Index("whyserve_decisions_by_owner", "owner", "created_at"),
    sa.Index(
        "whyserve_decisions_by_background",
        "background_id",
        sqlite_where=sa.text("background_id IS NOT NULL"),
        postgresql_where=sa.text("background_id IS NOT NULL"),
    ),
)

# Inline backgrounds. `digest` finds one that is sent again, and is null once a row is erased.
backgrounds = sa.Table(
    "whyserve_backgrounds",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("digest", sa.LargeBinary, unique=True),
)

# `subject` is a hash of the row's id. An erased row keeps only its place.
background_rows = sa.Table(
    "whyserve_background_rows",
    metadata,
    sa.Column("background_id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("subject", sa.Text),
    sa.Column("digest", sa.LargeBinary),
    sa.Column("instance", sa.Text),
    sa.Index("whyserve_background_rows_by_subject", "subject"),
    sa.Index("whyserve_background_rows_by_digest", "digest"),
)

# Records that a retry must not write again. Only those of expired records are ever dropped.
tombstones = sa.Table(
    "whyserve_tombstones",
    metadata,
    sa.Column("record_id", sa.Text, primary_key=True),
    sa.Column("expired_at", sa.BigInteger),
    sa.Index("whyserve_tombstones_by_time", "expired_at"),
)

# Unfinished erasures. One with no subject waits only for the database's files to be scrubbed.
erasures = sa.Table(
    "whyserve_erasures",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("subject", sa.Text),
    sa.Column("digests", sa.LargeBinary),  # of the subject's rows, 32 bytes each
)

# One random text, by which a worker knows that it writes to the log of the job's server.
identity = sa.Table("whyserve_log", metadata, sa.Column("id", sa.Text, primary_key=True))
