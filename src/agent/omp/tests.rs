//! Tests of the omp reader.
