"""Works out which data files a table gains and loses, and commits that as one snapshot."""
