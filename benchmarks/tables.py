"""Markdown tables."""

import numpy as np
from tabulate import tabulate


def markdown(headers, rows):
    align = ["left", *["right"] * (len(headers) - 1)]
    return tabulate(rows, headers, "pipe", disable_numparse=True, colalign=align)


def mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))
