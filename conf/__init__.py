"""The packaged config files, installed as `pipeline.conf`."""
