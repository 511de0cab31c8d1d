"""The stored form of results: schema, identity, provenance and the folder of shards."""
