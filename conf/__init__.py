"""Hydra configs, installed as `pipeline.conf`."""
