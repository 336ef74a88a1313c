"""How fast jobs run: a model of throughput, and studies of scaling."""
