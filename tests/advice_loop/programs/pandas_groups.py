"""Groups and sorts a table of ten million rows."""

import numpy
import pandas

random = numpy.random.default_rng(4)
table = pandas.DataFrame({name: random.integers(0, 50_000, 10_000_000) for name in "abc"})
medians = table.groupby("a").median()
print(medians.sum().sum(), table.sort_values(["b", "c"]).iloc[::1000].sum().sum())
