"""From the spool to the tables of a Gecko profile."""
