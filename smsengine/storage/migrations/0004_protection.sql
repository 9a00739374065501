-- Recipient protection and risk rules ----------------------------------------------------------------------------

SELECT;
