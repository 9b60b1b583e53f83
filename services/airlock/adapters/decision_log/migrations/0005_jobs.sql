ALTER TABLE decisions ADD COLUMN IF NOT EXISTS job LowCardinality(String) DEFAULT ''
