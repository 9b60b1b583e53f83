CREATE TABLE sales (id TEXT PRIMARY KEY, item TEXT, cents INTEGER, card TEXT);
CREATE TABLE restocked (dfid TEXT, item TEXT);
CREATE TABLE card_refunds (dfid TEXT, card TEXT CHECK (card <> 'expired'), cents INTEGER);
CREATE TABLE vouchers (dfid TEXT, sale TEXT, cents INTEGER);
INSERT INTO sales VALUES
  ('s1', 'kettle', 3900, 'card-1'),
  ('s2', 'lamp', 2500, 'card-2'),
  ('s3', 'toaster', 4500, 'expired'),
  ('s4', 'piano', 180000, 'card-4');
