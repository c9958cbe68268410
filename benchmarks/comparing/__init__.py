"""Methods compared over several data sets, as Demšar (2006) and Dolan and Moré (2002) advise."""
