# Runs one trial at a time, without Dask.
kind: serial
