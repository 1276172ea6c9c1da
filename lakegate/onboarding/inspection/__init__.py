"""What a source holds, found by reading it as a load would: statistics, anomalies and a likely key."""
