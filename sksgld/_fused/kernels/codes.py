"""The numbers by which the kernels tell responses apart. Importing them compiles nothing."""

CATEGORICAL, GAUSSIAN, STUDENT_T, FLEXIBLE, NEGATIVE_BINOMIAL, POISSON = range(6)
