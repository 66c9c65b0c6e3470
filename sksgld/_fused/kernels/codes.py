"""The numbers by which the kernels tell responses apart. Importing them compiles nothing."""

CATEGORICAL, GAUSSIAN, STUDENT_T, FLEXIBLE = range(4)
