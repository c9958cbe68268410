"""Inner nodes that change the columns which their child sees."""
