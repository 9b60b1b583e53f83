ALTER TABLE decisions
    ADD COLUMN IF NOT EXISTS model LowCardinality(String),
    ADD COLUMN IF NOT EXISTS model_version LowCardinality(String),
    ADD COLUMN IF NOT EXISTS review LowCardinality(String),
    ADD COLUMN IF NOT EXISTS marks Map(String, String)
