"""Files and tables to checked arrays and labels."""
