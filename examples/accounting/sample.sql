-- Made-up invoices. Amounts are in øre.
CREATE TABLE invoices (
    number INTEGER PRIMARY KEY, customer TEXT, issued TEXT, due TEXT, total INTEGER, paid INTEGER
);
INSERT INTO invoices VALUES
    (1001, '1', '2026-10-01', '2026-10-15', 1250000, 1250000),
    (1002, '2', '2026-10-12', '2026-10-26', 399000, 0),
    (1003, '1', '2026-11-02', '2026-11-16', 480010, 100000),
    (1004, '1', '2026-12-01', '2026-12-15', 99920, 0);
