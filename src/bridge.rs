//! The Noli bridge: a private socket to list, steer and kill omp's subagents.
