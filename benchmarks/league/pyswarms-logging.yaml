# Keeps pyswarms from rewiring the root logger and writing a log into the working directory.
version: 1
incremental: true
