"""Load the files people really have into Apache Iceberg tables, and prove what was loaded."""
