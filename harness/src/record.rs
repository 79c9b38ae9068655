//! Records a run of omp.
