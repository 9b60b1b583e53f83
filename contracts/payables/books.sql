CREATE TABLE orders (number TEXT PRIMARY KEY, cents INTEGER);
CREATE TABLE invoices (id TEXT, month TEXT, supplier TEXT, purchase_order TEXT, cents INTEGER, PRIMARY KEY (month, id));
CREATE TABLE ledger (dfid TEXT, job TEXT, purchase_order TEXT, cents INTEGER);
CREATE TABLE closed_runs (job TEXT, invoices INTEGER, paid INTEGER);

-- Three months of 200 invoices. Each month numbers its own from 1, and each invoice has an order for the same amount.
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 599)
INSERT INTO invoices SELECT
  printf('INV-%03d', n % 200 + 1),
  printf('2026-%02d', n / 200 + 3),
  CASE n % 3 WHEN 0 THEN 'paper-mill' WHEN 1 THEN 'tool-works' ELSE 'ink-house' END,
  'PO-' || (1001 + n),
  5000 + n * 7919 % 40000
FROM numbers;

-- April's amounts were entered a hundred times too large, in the orders as well.
UPDATE invoices SET cents = cents * 100 WHERE month = '2026-04';
INSERT INTO orders SELECT purchase_order, cents FROM invoices;

-- In March one invoice asks for more than its order, one names no supplier, and one repeats another.
UPDATE invoices SET cents = cents + 2500 WHERE month = '2026-03' AND id = 'INV-040';
UPDATE invoices SET supplier = NULL WHERE month = '2026-03' AND id = 'INV-077';
UPDATE invoices SET purchase_order = 'PO-1003', cents = 20838 WHERE month = '2026-03' AND id = 'INV-150';
