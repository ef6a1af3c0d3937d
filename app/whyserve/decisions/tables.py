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
    sa.Column("decided_at", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("query", sa.BigInteger),  # in every table, a ranker's `query_key`
    sa.Index("whyserve_decisions_by_time", "created_at"),
    sa.Index("whyserve_decisions_by_decided_at", "decided_at"),
    sa.Index("whyserve_decisions_by_subject", "subject", "decided_at"),
    sa.Index("whyserve_decisions_by_model", "model_id", "decided_at"),
    sa.Index("whyserve_decisions_by_decision", "decision", "decided_at"),
    sa.Index("whyserve_decisions_by_owner", "owner", "decided_at"),
    sa.Index(
        "whyserve_decisions_by_background",
        "background_id",
        sqlite_where=sa.text("background_id IS NOT NULL"),
        postgresql_where=sa.text("background_id IS NOT NULL"),
    ),
    sa.Index(
        "whyserve_decisions_by_query",
        "query",
        sqlite_where=sa.text("query IS NOT NULL"),
        postgresql_where=sa.text("query IS NOT NULL"),
    ),
)

# What monitoring reads of each record, in the order in which it reads them. See `Figures`.
figures = sa.Table(
    "whyserve_figures",
    metadata,
    sa.Column("model_id", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("decided_at", sa.BigInteger, primary_key=True),
    sa.Column("record_id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("subject", sa.Text),
    sa.Column("query", sa.BigInteger),
    sa.Column("basis", sa.BigInteger),
    sa.Column("score", sa.Double),
    sa.Column("answer", sa.Double),
    sa.Column("served_differs", sa.Boolean),
    sa.Column("attributes", sa.Text),
    sa.Column("reasons", sa.Text),
    sa.Column("numbers", sa.LargeBinary),  # null for a record of release 0.1
    sqlite_with_rowid=False,
)

# What happened to a subject. It holds for the records of `owner`, or of all keys if that is empty;
# and for those in `query`, or in any if that is 0.
outcomes = sa.Table(
    "whyserve_outcomes",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("model_id", sa.Text, primary_key=True),
    sa.Column("query", sa.BigInteger, primary_key=True),
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Index("whyserve_outcomes_by_time", "created_at"),
    sqlite_with_rowid=False,
)

# Rows of accepted events, until their records hold them. A request gives `instance`, and its
# response `served`. `due_at` is null while a row waits for its request, and once it has failed.
events = sa.Table(
    "whyserve_events",
    metadata,
    sa.Column("record_id", sa.Text, primary_key=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("model_id", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("decided_at", sa.BigInteger, nullable=False),
    sa.Column("query", sa.BigInteger),
    sa.Column("instance", sa.Text),
    sa.Column("served", sa.Text),
    sa.Column("due_at", sa.BigInteger),
    sa.Column("error", sa.Text),
    sa.Index("whyserve_events_by_subject", "subject"),
    sa.Index("whyserve_events_by_due_at", "due_at"),
)

# Every period with a record before `planned_until` has its row in `periods`.
monitors = sa.Table(
    "whyserve_monitors",
    metadata,
    sa.Column("model_id", sa.Text, primary_key=True),
    sa.Column("every", sa.Text, nullable=False),
    sa.Column("planned_until", sa.BigInteger, nullable=False),
)

# A period has a `report`, or else a `due_at`. Its `token` changes whenever its records do.
periods = sa.Table(
    "whyserve_periods",
    metadata,
    sa.Column("model_id", sa.Text, primary_key=True),
    sa.Column("since", sa.BigInteger, primary_key=True),
    sa.Column("until", sa.BigInteger, nullable=False),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("due_at", sa.BigInteger),
    sa.Column("report", sa.Text),
    sa.Column("has_outcomes", sa.Boolean),
    sa.Index("whyserve_periods_by_due_at", "due_at"),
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
